"""The functions of the Python module, on paths and on protos."""

import concurrent.futures
import os
import pathlib
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import unittest
from typing import Any

import numpy as np
import onnx
import onnx_graft as graft

ROOT = pathlib.Path(__file__).resolve().parents[2]
FIXTURES = ROOT / "tests/fixtures"
CLIP = FIXTURES / "adapters/clip.onnx"
ADAPTER = FIXTURES / "adapters/clip_patterns"


class ModuleTest(unittest.TestCase):
    def setUp(self) -> None:
        folder = tempfile.mkdtemp()
        self.addCleanup(shutil.rmtree, folder)
        os.chdir(folder)

    def assert_typed(self, report: Any, name: str) -> None:
        declared = getattr(graft.reports, name)
        self.assertLessEqual(declared.__required_keys__, set(report))
        self.assertLessEqual(set(report), set(declared.__annotations__))

    def test_optimize_returns_the_report(self) -> None:
        report = graft.optimize(CLIP, "out.onnx", rules=["attention"], require=["attention"], verify=True)
        self.assertEqual({event["rule"] for event in report["fired"]}, {"attention"})
        self.assertTrue(report["verification"]["passed"])
        self.assert_typed(report, "Report")
        self.assert_typed(report["fired"][0], "Event")

    def test_keywords_become_flags(self) -> None:
        options = {"fp16": True, "keep_io_types": True, "dim": {"B": 1}, "external_data": True}
        graft.optimize(FIXTURES / "unet_sdpa.onnx", "out.onnx", target="ort-cuda", skip="gelu", **options)
        self.assertEqual(sorted(os.listdir()), ["out.onnx", "out.onnx.data"])
        self.assertIn(b"MultiHeadAttention", pathlib.Path("out.onnx").read_bytes())

    def test_paths_are_never_flags(self) -> None:
        shutil.copy(CLIP, "--fp16")
        graft.optimize("--fp16", pathlib.Path("-o, é.onnx"))
        self.assertTrue(graft.verify("--fp16", "-o, é.onnx")["passed"])

    def test_failures_are_exceptions_and_write_nothing(self) -> None:
        with self.assertRaisesRegex(graft.Error, "did you mean ort-cuda"):
            graft.optimize(CLIP, "out.onnx", target="cuda")
        with self.assertRaisesRegex(graft.CheckFailed, "rotary fired 0") as caught:
            graft.optimize(CLIP, "out.onnx", require=["rotary"])
        self.assertTrue(caught.exception.report["fired"])
        with self.assertRaises(graft.CheckFailed) as caught:
            graft.optimize(CLIP, "out.onnx", fp16=True, verify=True, flags=["--tolerance=1e-9"])
        self.assertFalse(caught.exception.report["verification"]["passed"])
        with self.assertRaisesRegex(graft.Error, "No such file"):
            graft.verify(CLIP, "missing.onnx")
        self.assertEqual(os.listdir(), [])

    def test_explain_gives_the_reason(self) -> None:
        explanation = graft.explain(FIXTURES / "llama.onnx", target="ort-cuda", rule="gqa")
        self.assertIn("it takes no float32", explanation["findings"][0]["text"])
        self.assert_typed(explanation, "Explanation")
        self.assert_typed(explanation["findings"][0], "Finding")

    def test_an_adapter_changes_the_answers_by_its_scale(self) -> None:
        report = graft.merge_lora(CLIP, ADAPTER, "styled.onnx")["adapters"][0]
        self.assertEqual((report["applied"], report["layers"]), (10, 10))
        self.assert_typed(report, "AdapterReport")
        verification = graft.verify(CLIP, "styled.onnx")
        self.assertFalse(verification["passed"])
        self.assert_typed(verification, "Verification")
        self.assert_typed(verification["outputs"][0], "Output")
        graft.merge_lora(CLIP, [(ADAPTER, 1.5), (ADAPTER, -0.5)], "same.onnx")
        self.assertTrue(graft.verify("styled.onnx", "same.onnx")["passed"])

    def test_ort_is_the_callers_own_and_overwrite_replaces_data(self) -> None:
        pathlib.Path("out.onnx.data").write_bytes(b"other weights")
        report = graft.optimize(CLIP, "out.onnx", external_data=True, verify=True, device="ort")
        self.assertIn("optimizer on", report["verification"]["runs"][-1])
        self.assertEqual((report["data_file"], report["left_over"]), ("out.onnx.1.data", ["out.onnx.data"]))
        report = graft.optimize(CLIP, "out.onnx", external_data=True, overwrite=True)
        self.assertEqual((report["data_file"], report["left_over"]), ("out.onnx.data", ["out.onnx.1.data"]))

    def test_a_proto_gives_what_its_file_does_and_is_left_alone(self) -> None:
        proto = onnx.load(CLIP)
        result = graft.optimize(proto, verify=True)
        self.assertEqual((os.listdir(), proto), ([], onnx.load(CLIP)))
        self.assertEqual(result.report, graft.optimize(CLIP, "out.onnx", verify=True))
        self.assertEqual(result.model, onnx.load("out.onnx"))
        self.assertEqual(graft.explain(proto), graft.explain(CLIP))
        graft.merge_lora(proto, ADAPTER, "styled.onnx")
        self.assertEqual(graft.merge_lora(proto, ADAPTER).model, onnx.load("styled.onnx"))
        self.assertRaises(TypeError, graft.optimize, proto.graph)
        self.assertRaises(TypeError, graft.optimize, CLIP)

    def test_a_protos_external_data_needs_its_folder(self) -> None:
        graft.optimize(CLIP, "out.onnx", external_data=True)
        proto = onnx.load("out.onnx", load_external_data=False)
        self.assertRaisesRegex(graft.Error, "external data", graft.optimize, proto)
        self.assertTrue(graft.verify(CLIP, graft.optimize(proto, data_folder=".").model)["passed"])

    def test_verify_takes_arrays(self) -> None:
        proto = onnx.load(CLIP)
        rewritten = graft.optimize(proto).model
        feed = {value.name: np.ones((5, 2), np.int64).T for value in proto.graph.input}
        self.assertEqual(len(graft.verify(proto, rewritten, inputs=[feed, feed])["runs"]), 2)
        for wrong in ({"other": 1}, {name: array.astype(np.float32) for name, array in feed.items()}):
            self.assertRaises(graft.Error, graft.verify, proto, rewritten, inputs=wrong)

    def test_a_folders_report_has_its_components(self) -> None:
        os.makedirs("in/part")
        shutil.copy(CLIP, "in/part/model.onnx")
        self.assert_typed(graft.optimize_folder("in", "out"), "FolderReport")
        self.assert_typed(graft.explain_folder("in"), "FolderExplanation")
        self.assert_typed(graft.verify_folder("in", "out"), "FolderVerification")
        self.assertRaises(graft.Error, graft.optimize_folder, CLIP, "out.onnx")

    def test_an_interrupt_ends_the_work_and_writes_nothing(self) -> None:
        steps = []

        def interrupt(step: str, done: int, total: int) -> None:
            steps.append(step)
            signal.raise_signal(signal.SIGINT)

        self.addCleanup(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, signal.default_int_handler))
        self.assertRaises(KeyboardInterrupt, graft.optimize, CLIP, "out.onnx", progress=interrupt)
        self.assertRaises(KeyboardInterrupt, graft.explain, CLIP, progress=interrupt)
        self.assertEqual((len(steps), os.listdir()), (2, []))

    def test_threads_do_not_disturb_each_other(self) -> None:
        proto = onnx.load(CLIP)
        with concurrent.futures.ThreadPoolExecutor(3) as pool:
            self.assertEqual(
                len({result.model.SerializeToString() for result in pool.map(graft.optimize, [proto] * 3)}), 1
            )

    def test_a_notebook_gets_the_summary_as_text(self) -> None:
        proto = onnx.load(CLIP)
        proto.metadata_props.add(key="graft.assume", value="<script>")
        result = graft.optimize(proto)
        for shown in (result._repr_html_(), result.report._repr_html_()):
            self.assertRegex(shown, "(?s)attention: fired.*&lt;script&gt;")
        self.assertRegex(graft.__version__, r"^\d+\.\d+")

    def test_the_script_is_the_command(self) -> None:
        command = [sys.executable, "-m", "onnx_graft", "verify"]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        self.assertEqual((done.returncode, done.stderr.splitlines()[0]), (2, "A is required"))

    def test_the_code_of_the_docs_runs(self) -> None:
        shutil.copy(CLIP, "model.onnx")
        shutil.copytree(ADAPTER, "style")
        pages = "".join(page.read_text() for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")])
        blocks = re.findall(r"```python\n(.*?)```", pages, re.DOTALL)
        self.assertTrue(blocks)
        for block in blocks:
            exec(block, {})
