"""The command's main job and its handling of files, for a build of any platform. It needs only Python.

    python tests/portable/command_test.py [--large] COMMAND...

COMMAND may start with an emulator, as in `wine onnx-graft.exe`. `--large` adds a model of over 2 GB.
"""

import json
import os
import pathlib
import shutil
import struct
import subprocess
import sys
import tempfile
import unittest

FIXTURES = pathlib.Path(__file__).resolve().parents[1] / "fixtures"
IS_LARGE = "--large" in sys.argv
COMMAND = [os.path.abspath(word) if os.path.isfile(word) else word for word in sys.argv[1:] if word != "--large"]


def varint(number):
    return bytes([number]) if number < 128 else bytes([number % 128 + 128]) + varint(number >> 7)


def message(*fields):
    """A protobuf message of (number, value) pairs."""
    encoded = b""
    for number, value in fields:
        data = value.encode() if isinstance(value, str) else value
        is_number = isinstance(data, int)
        encoded += varint(number * 8) + varint(data) if is_number else varint(number * 8 + 2) + varint(len(data)) + data
    return encoded


def lookup_model(location, rows, output="y"):
    """`y = Gather(table, at)`, whose table of `rows` x 1,024 floats is external."""

    def declared(name, element_type, *sizes):
        shape = message(*[(1, message((1, size))) for size in sizes])
        return message((1, name), (2, message((1, message((1, element_type), (2, shape))))))

    table = message((1, rows), (1, 1024), (2, 1), (8, "table"), (13, message((1, "location"), (2, location))), (14, 1))
    node = message((1, "table"), (1, "at"), (2, output), (4, "Gather"))
    graph = message((1, node), (2, "g"), (5, table), (11, declared("at", 7, 1)), (12, declared(output, 1, 1, 1024)))
    return message((1, 8), (7, graph), (8, message((2, 17))))


def write_index(folder, index):
    header = "{'descr': '<i8', 'fortran_order': False, 'shape': (1,), }".ljust(117) + "\n"
    os.makedirs(folder)
    pathlib.Path(folder, "at.npy").write_bytes(b"\x93NUMPY\1\0\x76\0" + header.encode() + struct.pack("<q", index))


class CommandTest(unittest.TestCase):
    def setUp(self):
        folder = tempfile.mkdtemp()
        self.addCleanup(shutil.rmtree, folder)
        self.addCleanup(os.chdir, os.getcwd())
        os.chdir(folder)
        shutil.copy(FIXTURES / "adapters/clip.onnx", "m.onnx")

    def run_command(self, *words, status=0):
        done = subprocess.run([*COMMAND, *words], capture_output=True, encoding="utf-8", check=False)
        self.assertEqual(done.returncode, status, done.stderr)
        return done.stdout + done.stderr

    def assert_files(self, *names):
        self.assertEqual(sorted(os.listdir()), sorted(names))

    def test_a_unet_and_a_decoder_are_fused_and_verified(self):
        for name, flags in (("unet_lora", []), ("llama", ["--assume", "right-padding", "--fp16"])):
            shutil.copy(FIXTURES / f"{name}.onnx", "m.onnx")
            summary = self.run_command("optimize", "m.onnx", "-o", "o.onnx", "--verify", "--require=attention", *flags)
            self.assertIn("verified each of", summary)

    def test_an_adapter_is_merged(self):
        shutil.copytree(FIXTURES / "adapters/clip_patterns", "style")
        self.assertIn("10 of 10", self.run_command("lora", "merge", "m.onnx", "--adapter=style:0.5", "-o", "o.onnx"))
        self.run_command("verify", "m.onnx", "o.onnx", status=1)

    def test_rules_are_read_and_checked(self):
        pathlib.Path("règles").write_bytes(b"rule n: Neg(Neg(x)) => x\r\nrule r: Clip(x, 0, 6.5) => Relu(x)\r\n")
        self.assertIn("the rule r failed", self.run_command("rules", "--rules-file", "règles", status=1))

    def test_paths_may_have_any_letters(self):
        os.mkdir("модели 🙂")
        os.rename("m.onnx", "模型é.onnx")
        output = "модели 🙂/出力.onnx"
        self.run_command("optimize", "模型é.onnx", "-o", output, "--external-data", "--report", "ρ.json")
        self.assertEqual(sorted(os.listdir("модели 🙂")), ["出力.onnx", "出力.onnx.data"])
        self.assertTrue(json.loads(pathlib.Path("ρ.json").read_bytes())["data_file"].endswith("出力.onnx.data"))
        self.run_command("verify", "模型é.onnx", output)
        self.assertIn("нет.onnx", self.run_command("inspect", "нет.onnx", status=2))

    def test_a_model_is_rewritten_in_place(self):
        self.run_command("optimize", "m.onnx", "-o", "expected.onnx")
        self.run_command("optimize", "m.onnx", "-o", "m.onnx")
        self.assertEqual(pathlib.Path("m.onnx").read_bytes(), pathlib.Path("expected.onnx").read_bytes())
        self.assert_files("m.onnx", "expected.onnx")

    def test_external_data_is_replaced_only_on_request(self):
        self.run_command("optimize", "m.onnx", "-o", "e.onnx", "--external-data", "--rules", "gelu")
        self.run_command("optimize", "e.onnx", "-o", "e.onnx", "--external-data", "--rules", "gelu")
        self.assert_files("m.onnx", "e.onnx", "e.onnx.data")
        self.run_command("optimize", "e.onnx", "-o", "e.onnx", "--external-data", "--fp16", "--overwrite")
        self.assert_files("m.onnx", "e.onnx", "e.onnx.data")
        self.run_command("verify", "m.onnx", "e.onnx")
        self.assertIn("left over", self.run_command("optimize", "m.onnx", "-o", "e.onnx", "--external-data"))
        self.assert_files("m.onnx", "e.onnx", "e.onnx.data", "e.onnx.1.data")

    def test_a_folder_is_written_whole(self):
        os.makedirs("in/é")
        os.mkdir("empty")
        os.rename("m.onnx", "in/é/model.onnx")
        pathlib.Path("in/config.json").write_text("{}")
        for output in ("new", "empty"):
            self.run_command("optimize", "in", "-o", output)
            self.assertEqual(sorted(os.listdir(output)), ["config.json", "é"])
        self.run_command("verify", "in", "new")
        self.run_command("optimize", "in", "-o", "new", status=2)
        self.run_command("optimize", "in", "-o", "in/é/out", status=2)
        self.assert_files("in", "new", "empty")

    def test_a_failure_changes_nothing(self):
        pathlib.Path("notes.txt").write_text("notes")
        self.run_command("optimize", "m.onnx", "-o", "notes.txt", status=2)
        self.run_command("optimize", "m.onnx", "-o", "o.onnx", "--report", "m.onnx", status=2)
        self.run_command("optimize", "m.onnx", "-o", "missing/o.onnx", status=2)
        self.run_command("optimize", "m.onnx", "-o", "o.onnx", "--require", "rotary", status=1)
        self.assert_files("m.onnx", "notes.txt")
        self.assertEqual(pathlib.Path("notes.txt").read_text(), "notes")

    def test_a_models_own_names_reach_no_other_folder(self):
        os.mkdir("inner")
        pathlib.Path("secret").write_bytes(bytes(4096))
        for location in ("../secret", "..\\secret", os.path.abspath("secret")):
            pathlib.Path("inner/m.onnx").write_bytes(lookup_model(location, 1))
            self.run_command("optimize", "inner/m.onnx", "-o", "o.onnx", status=2)
        pathlib.Path("m.onnx").write_bytes(lookup_model("secret", 1, output="..\\../onnx::y"))
        write_index("in", 0)
        self.run_command("run", "m.onnx", "--inputs", "in", "--outputs", "out")
        self.assertEqual(len(os.listdir("out")), 1)
        self.assert_files("in", "inner", "m.onnx", "out", "secret")

    @unittest.skipUnless(IS_LARGE, "it takes --large")
    def test_a_model_over_4_gb_is_rewritten_in_place(self):
        rows = 1_100_000
        last_row = struct.pack("<1024f", *range(1024))
        pathlib.Path("m.onnx").write_bytes(lookup_model("m.onnx.data", rows))
        with open("m.onnx.data", "wb") as data:
            data.seek((rows - 1) * len(last_row))
            data.write(last_row)
        self.run_command("optimize", "m.onnx", "-o", "m.onnx", "--fp16", "unchecked", "--overwrite")
        self.assert_files("m.onnx", "m.onnx.data")
        self.assertEqual(os.path.getsize("m.onnx.data"), rows * 2048)
        write_index("in", rows - 1)
        self.run_command("run", "m.onnx", "--inputs", "in", "--outputs", "out")
        self.assertTrue(pathlib.Path("out/y.npy").read_bytes().endswith(struct.pack("<1024e", *range(1024))))


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
