"""The other platforms that `./dev routes` builds for: their compilers, and how their programs are run here."""

import dataclasses
import os
import pathlib
import shutil
import subprocess

ROOT = pathlib.Path(__file__).resolve().parents[1]
LIBCXX = ROOT / "build/libcxx"


@dataclasses.dataclass(frozen=True)
class Platform:
    compiler: str
    definitions: tuple[str, ...]
    debian_packages: str = ""
    emulator: tuple[str, ...] = ()
    suffix: str = ""

    def missing(self) -> bool:
        return not all(shutil.which(program) for program in (self.compiler, *self.emulator[:1]))

    def cmake_flags(self) -> list[str]:
        if self is PLATFORMS["libcxx"] and not (LIBCXX / "lib/libc++.so.1").exists():
            manager = next(filter(shutil.which, ("micromamba", "mamba", "conda")))
            packages = ["--override-channels", "-c", "conda-forge", "libcxx-devel=22"]
            subprocess.run([manager, "create", "--yes", "--quiet", "--prefix", LIBCXX, *packages], check=True)
        # The toolchain's fmt is a library for this machine, so the build fetches its headers.
        common = [f"-DCMAKE_CXX_COMPILER={self.compiler}", "-DCMAKE_DISABLE_FIND_PACKAGE_fmt=ON"]
        return [*common, *self.definitions]


def environment() -> dict[str, str]:
    own = {"WINEPREFIX": str(ROOT / "build/wine"), "WINEDEBUG": "-all", "WINEDLLOVERRIDES": "mscoree,mshtml="}
    return os.environ | own | {"LC_ALL": "C.UTF-8"}


PLATFORMS = {
    "wine": Platform(
        "x86_64-w64-mingw32-g++-posix",
        ("-DCMAKE_SYSTEM_NAME=Windows", "-DCMAKE_SYSTEM_PROCESSOR=AMD64", "-DCMAKE_EXE_LINKER_FLAGS=-static"),
        "g++-mingw-w64-x86-64-posix wine wine64",
        ("wine",),
        ".exe",
    ),
    "aarch64": Platform(
        "aarch64-linux-gnu-g++",
        ("-DCMAKE_SYSTEM_NAME=Linux", "-DCMAKE_SYSTEM_PROCESSOR=aarch64"),
        "g++-aarch64-linux-gnu qemu-user",
        ("qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"),
    ),
    "libcxx": Platform(
        "clang++",
        (
            f"-DCMAKE_CXX_FLAGS=-nostdinc++ -isystem {LIBCXX}/include/c++/v1",
            f"-DCMAKE_EXE_LINKER_FLAGS=-nostdlib++ -Wl,-rpath,{LIBCXX}/lib",
            f"-DCMAKE_CXX_STANDARD_LIBRARIES={LIBCXX}/lib/libc++.so.1 {LIBCXX}/lib/libc++abi.so.1",
        ),
    ),
}
