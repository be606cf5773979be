"""Runs the tests here on the Python package, laid out as in the wheel around an extension that is already built.

python tests/python/run_tests.py build/default/_core.abi3.so [UNITTEST_ARGUMENTS]
"""

import os
import pathlib
import shutil
import sys
import tempfile
import unittest

HERE = pathlib.Path(__file__).resolve().parent

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as site:
        shutil.copy(
            sys.argv[1], shutil.copytree(HERE.parents[1] / "python/onnx_graft", pathlib.Path(site, "onnx_graft"))
        )
        sys.path.insert(0, site)
        os.environ["PYTHONPATH"] = os.pathsep.join(sys.path)
        unittest.main(None, argv=[sys.argv[0], "discover", "-s", str(HERE), "-p", "*_test.py", *sys.argv[2:]])
