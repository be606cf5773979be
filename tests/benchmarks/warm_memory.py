"""Keeps 6 GB of a virtual machine's free memory backed by its host, until the standard input ends.

The host takes back free blocks of 2 MB, and they are then slow to fill. Small runs live on smaller blocks, so only
large ones would pay. One page kept in each MB leaves no such block.
"""

import mmap
import sys

MB = 1 << 20

if __name__ == "__main__":
    memory = mmap.mmap(-1, 6000 * MB, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | mmap.MAP_POPULATE)
    for start in range(0, len(memory), MB):
        memory.madvise(mmap.MADV_DONTNEED, start + mmap.PAGESIZE, MB - mmap.PAGESIZE)
    for _ in sys.stdin:
        print(len(memory), flush=True)
