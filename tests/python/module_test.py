"""The Python module, laid out as in the wheel around a command that is already built.

python tests/python/module_test.py build/default/onnx-graft
"""

import importlib
import os
import pathlib
import re
import shutil
import subprocess
import sys
import tempfile
import unittest
from typing import Any

ROOT = pathlib.Path(__file__).resolve().parents[2]
FIXTURES = ROOT / "tests/fixtures"
PROGRAM = pathlib.Path(sys.argv[1]).resolve()
CLIP = FIXTURES / "adapters/clip.onnx"
ADAPTER = FIXTURES / "adapters/clip_patterns"


class ModuleTest(unittest.TestCase):
    graft: Any
    site: str

    @classmethod
    def setUpClass(cls) -> None:
        cls.site = tempfile.mkdtemp()
        cls.addClassCleanup(shutil.rmtree, cls.site)
        package = shutil.copytree(ROOT / "python/onnx_graft", pathlib.Path(cls.site, "onnx_graft"))
        (package / "bin").mkdir()
        (package / "bin/onnx-graft").symlink_to(PROGRAM)
        sys.path.insert(0, cls.site)
        cls.graft = importlib.import_module("onnx_graft")

    def setUp(self) -> None:
        folder = tempfile.mkdtemp()
        self.addCleanup(shutil.rmtree, folder)
        os.chdir(folder)

    def assert_typed(self, report: Any, name: str) -> None:
        declared = getattr(self.graft.reports, name)
        self.assertLessEqual(declared.__required_keys__, set(report))
        self.assertLessEqual(set(report), set(declared.__annotations__))

    def test_optimize_returns_the_report(self) -> None:
        report = self.graft.optimize(CLIP, "out.onnx", rules=["attention"], require=["attention"], verify=True)
        self.assertEqual({event["rule"] for event in report["fired"]}, {"attention"})
        self.assertTrue(report["verification"]["passed"])
        self.assert_typed(report, "Report")
        self.assert_typed(report["fired"][0], "Event")

    def test_keywords_become_flags(self) -> None:
        options = {"fp16": True, "keep_io_types": True, "dim": {"B": 1}, "external_data": True}
        self.graft.optimize(FIXTURES / "unet_sdpa.onnx", "out.onnx", target="ort-cuda", skip="gelu", **options)
        self.assertEqual(sorted(os.listdir()), ["out.onnx", "out.onnx.data"])
        self.assertIn(b"MultiHeadAttention", pathlib.Path("out.onnx").read_bytes())

    def test_paths_are_never_flags(self) -> None:
        shutil.copy(CLIP, "--fp16")
        self.graft.optimize("--fp16", pathlib.Path("-o, é.onnx"))
        self.assertTrue(self.graft.verify("--fp16", "-o, é.onnx")["passed"])

    def test_failures_are_exceptions_and_write_nothing(self) -> None:
        with self.assertRaisesRegex(self.graft.Error, "did you mean ort-cuda"):
            self.graft.optimize(CLIP, "out.onnx", target="cuda")
        with self.assertRaisesRegex(self.graft.CheckFailed, "rotary fired 0"):
            self.graft.optimize(CLIP, "out.onnx", require=["rotary"])
        with self.assertRaisesRegex(self.graft.Error, "No such file"):
            self.graft.verify(CLIP, "missing.onnx")
        self.assertEqual(os.listdir(), [])

    def test_explain_gives_the_reason(self) -> None:
        explanation = self.graft.explain(FIXTURES / "llama.onnx", target="ort-cuda", rule="gqa")
        self.assertIn("it takes no float32", explanation["findings"][0]["text"])
        self.assert_typed(explanation, "Explanation")
        self.assert_typed(explanation["findings"][0], "Finding")

    def test_an_adapter_changes_the_answers_by_its_scale(self) -> None:
        report = self.graft.merge_lora(CLIP, ADAPTER, "styled.onnx")["adapters"][0]
        self.assertEqual((report["applied"], report["layers"]), (10, 10))
        self.assert_typed(report, "AdapterReport")
        verification = self.graft.verify(CLIP, "styled.onnx")
        self.assertFalse(verification["passed"])
        self.assert_typed(verification, "Verification")
        self.assert_typed(verification["outputs"][0], "Output")
        self.graft.merge_lora(CLIP, [(ADAPTER, 1.5), (ADAPTER, -0.5)], "same.onnx")
        self.assertTrue(self.graft.verify("styled.onnx", "same.onnx")["passed"])

    def test_ort_is_the_callers_own_and_overwrite_replaces_data(self) -> None:
        sys.path.append(str(ROOT / "build/python/newest"))
        self.addCleanup(sys.path.pop)
        pathlib.Path("out.onnx.data").write_bytes(b"other weights")
        report = self.graft.optimize(CLIP, "out.onnx", external_data=True, verify=True, device="ort")
        self.assertIn("optimizer on", report["verification"]["runs"][-1])
        self.assertEqual((report["data_file"], report["left_over"]), ("out.onnx.1.data", ["out.onnx.data"]))
        report = self.graft.optimize(CLIP, "out.onnx", external_data=True, overwrite=True)
        self.assertEqual((report["data_file"], report["left_over"]), ("out.onnx.data", ["out.onnx.1.data"]))

    def test_the_script_is_the_command(self) -> None:
        command = [sys.executable, "-m", "onnx_graft", "verify"]
        done = subprocess.run(command, cwd=self.site, capture_output=True, text=True, check=False)
        self.assertEqual((done.returncode, done.stderr.splitlines()[0]), (2, "A is required"))

    def test_the_code_of_the_docs_runs(self) -> None:
        shutil.copy(CLIP, "model.onnx")
        shutil.copytree(ADAPTER, "style")
        pages = "".join(page.read_text() for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")])
        blocks = re.findall(r"```python\n(.*?)```", pages, re.DOTALL)
        self.assertTrue(blocks)
        for block in blocks:
            exec(block, {})


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
