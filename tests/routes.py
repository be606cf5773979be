"""Tests each way to install onnx-graft, outside the checkout, and rewrites a UNet with the result.

    ./dev routes [package] [fetch] [subdirectory] [archive] [components] [wheel] [wine] [libcxx] [aarch64] [portable]

The archive and the package come from build/default. The wheel is built without the toolchain, from a git URL, as
`pip install` does on a user's machine; it needs a g++ on the PATH that ./dev was started with.

`wine`, `libcxx` and `aarch64` build the command for that platform in build/routes, and run tests/portable with it.
`portable` is their quick part: one rewriter for all three. platforms.py names the Debian packages that they need.
"""

import concurrent.futures
import filecmp
import functools
import json
import os
import pathlib
import re
import shutil
import subprocess
import sys
import tempfile
import time

import platforms

ROOT = pathlib.Path(__file__).resolve().parents[1]
BUILD = ROOT / "build/default"
TOOLCHAIN = str(ROOT / ".toolchain")
UNET = ROOT / "tests/fixtures/unet_sdpa.onnx"
BARE = {"PATH": "/usr/bin:/bin"}
C_LIBRARY = re.compile(r"lib(c|m|dl|rt|pthread|gcc_s)\.so|ld-linux")


class Failure(Exception):
    pass


def expect(condition: object, what: str) -> None:
    if not condition:
        raise Failure(what)


def run(*command: object, env: dict[str, str] | None = None, succeeds: bool = True) -> str:
    words = [str(word) for word in command]
    done = subprocess.run(words, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False)
    expect((done.returncode == 0) == succeeds, f"{' '.join(words)}\n{done.stdout[-4000:]}")
    return done.stdout


def repository() -> pathlib.Path:
    """A git repository of the working tree, so that uncommitted changes are tested too."""
    copy = pathlib.Path("repository").resolve()
    if not copy.exists():
        for name in run("git", "-C", ROOT, "ls-files", "--cached", "--others", "--exclude-standard").splitlines():
            if (ROOT / name).exists():
                (copy / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(ROOT / name, copy / name)
        git = ["git", "-C", copy, "-c", "user.name=routes", "-c", "user.email=", "-c", "commit.gpgsign=false"]
        for step in (["init", "-b", "main"], ["add", "."], ["commit", "-m", "Copy"]):
            run(*git, *step)
    return copy


def installation() -> pathlib.Path:
    """Installs into a prefix and then relocates it, as a package manager does."""
    if not os.path.exists("prefix"):
        run("cmake", "--install", BUILD, "--prefix", os.path.abspath("staged"))
        os.rename("staged", "prefix")
    return pathlib.Path("prefix").resolve()


def consume(route: str, *definitions: str) -> None:
    shutil.copytree(ROOT / "tests/consumer", route, dirs_exist_ok=True)
    shutil.copy(ROOT / "examples/first_rewriter.cpp", route)
    build = pathlib.Path(route, "build")
    run(
        "cmake",
        "-GNinja",
        "-S",
        route,
        "-B",
        build,
        f"-DROUTE={route}",
        "-DCMAKE_EXPORT_COMPILE_COMMANDS=1",
        *definitions,
    )
    run("cmake", "--build", build)
    expect("fuse-silu: fired" in run(build / "my-rewriter", UNET, build / "out.onnx"), "the rule did not fire")
    run(BUILD / "onnx-graft", "verify", UNET, build / "out.onnx")

    commands = [entry["command"] for entry in json.loads((build / "compile_commands.json").read_text())]
    expect(len(commands) == 1, f"the consumer compiles our sources: {commands}")
    expect(not re.search(r" -(W|O|march|DGRAFT)", commands[0]), f"the consumer got our flags: {commands[0]}")
    expect("Total Tests: 0" in run("ctest", "--test-dir", build, "-N"), "the consumer got our tests")
    packages = set(re.findall(r"^([\w-]+)_DIR:PATH", (build / "CMakeCache.txt").read_text(), re.MULTILINE))
    expect(packages <= {"graft", "fmt", "FETCHCONTENT_BASE"}, f"the consumer looked for {packages}")
    run("cmake", "--install", build, "--prefix", build / "installed")
    expect(not (build / "installed").exists(), "the consumer installs our files")


def main_job(command: pathlib.Path) -> None:
    summary = run(command, "optimize", UNET, "-o", "out.onnx", "--verify", "--require", "attention", env=BARE)
    expect("verified each of" in summary, summary)
    expect(run(command, "--version", env=BARE).startswith("onnx-graft "), "there is no version")


def expect_self_contained(program: pathlib.Path) -> None:
    dynamic = run("readelf", "--dynamic", program)
    for library in re.findall(r"NEEDED.*\[(.*)\]", dynamic):
        expect(C_LIBRARY.match(library), f"{program} needs {library}")
    expect(TOOLCHAIN not in dynamic, f"{program} looks for libraries in the toolchain")


def package() -> None:
    consume("package", f"-DCMAKE_PREFIX_PATH={installation()}")


def fetch() -> None:
    consume("fetch", f"-DGRAFT_URL={repository().as_uri()}")


def subdirectory() -> None:
    shutil.copytree(repository(), "subdirectory/onnx-graft")
    consume("subdirectory")


def archive() -> None:
    run("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", "packed")
    shutil.unpack_archive(next(pathlib.Path("packed").glob("*.tar.gz")), "unpacked")
    command = next(pathlib.Path("unpacked").glob("*/bin/onnx-graft"))
    expect_self_contained(command)
    main_job(command)


def components() -> None:
    """The examples, as a project of their own, use `tool` and `testing`."""
    prefix = f"-DCMAKE_PREFIX_PATH={installation()}"
    shutil.copytree(ROOT / "examples", "examples")
    run("cmake", "-GNinja", "-S", "examples", "-B", "examples/build", prefix)
    run("cmake", "--build", "examples/build", "--target", "team-graft", "pattern-test")
    run("examples/build/pattern-test")
    run("examples/build/team-graft", "optimize", UNET, "-o", "out.onnx", "--verify", "--require", "attention")

    def configure(words: str, succeeds: bool) -> str:
        project = pathlib.Path(tempfile.mkdtemp(dir="."))
        text = f"cmake_minimum_required(VERSION 3.25)\nproject(p CXX)\nfind_package(graft {words})\n"
        (project / "CMakeLists.txt").write_text(text + 'message("cuda=${graft_cuda_FOUND}")')
        return " ".join(run("cmake", "-GNinja", "-S", project, "-B", project / "b", prefix, succeeds=succeeds).split())

    has_cuda = "cuda=TRUE" in configure("REQUIRED OPTIONAL_COMPONENTS cuda", succeeds=True)
    expect(has_cuda == (BUILD / "libgraft-cuda.so").exists(), "the component cuda is not as it was built")
    expect('no component "toll"' in configure("REQUIRED COMPONENTS toll", succeeds=False), "no cause is named")


def wheel() -> None:
    settings = ("CXX", "CMAKE_PREFIX_PATH", "CMAKE_CXX_COMPILER_LAUNCHER")
    user = {name: value for name, value in os.environ.items() if name not in settings}
    user["PATH"] = ":".join(part for part in user["PATH"].split(":") if not part.startswith(TOOLCHAIN))
    run(sys.executable, "-m", "venv", "venv")
    run("venv/bin/pip", "wheel", "--wheel-dir", "wheels", f"git+{repository().as_uri()}", env=user)
    run(sys.executable, "-m", "venv", "auditor")
    run("auditor/bin/pip", "install", "auditwheel", "patchelf", env=user)
    auditor = user | {"PATH": f"{os.path.abspath('auditor/bin')}:{user['PATH']}"}
    run("auditwheel", "repair", "--wheel-dir", BUILD.parent, *pathlib.Path("wheels").glob("*.whl"), env=auditor)
    repaired = max(BUILD.parent.glob("onnx_graft-*manylinux*.whl"), key=os.path.getmtime)
    run("venv/bin/pip", "install", "--no-index", "--only-binary=:all:", repaired, env=user)
    expect_self_contained(next(pathlib.Path("venv").glob("lib/*/site-packages/onnx_graft/_core*.so")))
    main_job(pathlib.Path("venv/bin/onnx-graft"))
    run("venv/bin/python", ROOT / "tests/portable/command_test.py", "venv/bin/onnx-graft", env=BARE)

    # The README's first rules, in text and in Python.
    readme = (ROOT / "README.md").read_text()
    blocks = {kind: readme.split(f"```{kind}\n")[1].split("```")[0] for kind in ("rules", "python")}
    pathlib.Path("my.rules").write_text(blocks["rules"])
    shutil.copy(UNET, "model.onnx")
    summary = run("venv/bin/onnx-graft", "optimize", "model.onnx", "-o", "out.onnx", "--rules-file=my.rules", env=BARE)
    expect("silu: fired" in summary, summary)
    run("venv/bin/pip", "install", "onnx", env=user)
    expect("silu: fired" in run("venv/bin/python", "-c", blocks["python"], env=BARE), "the Python rule did not fire")
    print(repaired.name)


def build_for(name: str, source: pathlib.Path, folder: pathlib.Path, *definitions: str) -> None:
    platform = platforms.PLATFORMS[name]
    expect(not platform.missing(), f"it needs {platform.debian_packages or platform.compiler}")
    run("cmake", "-GNinja", "-S", source, "-B", folder, *platform.cmake_flags(), *definitions)
    run("cmake", "--build", folder, "--parallel", os.cpu_count())


def command_on(name: str) -> None:
    platform = platforms.PLATFORMS[name]
    folder = ROOT / "build/routes" / name
    fetched = [
        f"-DCMAKE_DISABLE_FIND_PACKAGE_{package}=ON" for package in ("Eigen3", "CLI11", "nlohmann_json", "range-v3")
    ]
    build_for(name, ROOT, folder, "-DGRAFT_CUDA=OFF", "-DGRAFT_TCMALLOC=OFF", *fetched)
    command = [*platform.emulator, folder / f"onnx-graft{platform.suffix}"]
    large = ["--large"] if name != "aarch64" else []  # emulating the conversion takes minutes
    run(sys.executable, ROOT / "tests/portable/command_test.py", *large, *command, env=platforms.environment())
    shutil.copy(UNET, "unet.onnx")
    run(*command, "optimize", "unet.onnx", "-o", f"{name}.onnx", env=platforms.environment())
    run(BUILD / "onnx-graft", "optimize", "unet.onnx", "-o", "native.onnx")
    expect(filecmp.cmp(f"{name}.onnx", "native.onnx", shallow=False), "it writes other bytes than the native build")


def portable() -> None:
    project = pathlib.Path(shutil.copytree(ROOT / "tests/consumer", "portable"))
    shutil.copy(ROOT / "examples/first_rewriter.cpp", project)
    (project / "onnx-graft").symlink_to(ROOT)

    def rewrite_on(name: str) -> None:
        platform = platforms.PLATFORMS[name]
        build_for(name, project, project / name, "-DROUTE=subdirectory")
        model = shutil.copy(UNET, project / name / "model.onnx")
        rewriter = project / name / f"my-rewriter{platform.suffix}"
        summary = run(*platform.emulator, rewriter, model, model, env=platforms.environment())
        expect("fuse-silu: fired" in summary, summary)
        run(BUILD / "onnx-graft", "verify", UNET, model)

    with concurrent.futures.ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(rewrite_on, platforms.PLATFORMS))


ROUTES = {route.__name__: route for route in (package, fetch, subdirectory, archive, components, wheel, portable)}
ROUTES |= {name: functools.partial(command_on, name) for name in platforms.PLATFORMS}


def main(*names: str) -> int:
    if unknown := set(names) - set(ROUTES):
        sys.exit(f"there is no route {min(unknown)!r}; choose from {', '.join(ROUTES)}")
    failed = False
    with tempfile.TemporaryDirectory() as work:
        os.chdir(work)
        for name in names or ROUTES:
            start = time.monotonic()
            try:
                ROUTES[name]()
                print(f"{name}: works, in {time.monotonic() - start:.0f} s", flush=True)
            except Failure as failure:
                print(f"{name}: FAILED: {failure}", flush=True)
                failed = True
    return int(failed)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
