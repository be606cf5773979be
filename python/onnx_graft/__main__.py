"""The `onnx-graft` script, and `python -m onnx_graft`."""

import os
import signal
import sys

from . import _core


def main() -> None:
    # The command handles signals as a program does. Python ignores the first, and only notes the second.
    if sys.platform != "win32":
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    sys.exit(_core.main([os.fsencode(word) for word in sys.argv[1:]]))


if __name__ == "__main__":
    main()
