"""The `onnx-graft` script, and `python -m onnx_graft`."""

import os
import signal
import sys

from ._command import PROGRAM


def main() -> None:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and the command would inherit that
    os.execv(PROGRAM, ["onnx-graft", *sys.argv[1:]])


if __name__ == "__main__":
    main()
