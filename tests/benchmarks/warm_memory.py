"""Has a virtual machine's host back 6 GB of its free memory, anew for each line of the standard input.

The host takes back free blocks of 2 MB, and they are then slow to fill. Small runs live on smaller blocks, so only
large ones would pay. One page kept in each MB leaves no such block, until the kernel moves those pages together.
"""

import mmap
import sys

MB = 1 << 20


def scattered_pages() -> mmap.mmap:
    memory = mmap.mmap(-1, 6000 * MB, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | mmap.MAP_POPULATE)
    for start in range(0, len(memory), MB):
        memory.madvise(mmap.MADV_DONTNEED, start + mmap.PAGESIZE, MB - mmap.PAGESIZE)
    return memory


if __name__ == "__main__":
    for _ in sys.stdin:
        kept = scattered_pages()
        print(len(kept), flush=True)
