"""Building a CUDA kernel as a library, with the host's C++ compiler."""

import hashlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from gemmlab.errors import CompileError, DeviceError
from gemmlab.runtime.cuda.host_text import host_text
from gemmlab.runtime.cuda.launching import UNIT, rejected
from gemmlab.runtime.plan import Launch
from gemmlab.support.folders import cache_folder, scratch_folder

_EMULATOR = Path(__file__).with_name("emulator")
_COMMON = ("-std=c++20", "-fPIC", "-fno-exceptions", "-fno-rtti", f"-I{_EMULATOR}")
_KERNEL = (
    *("-nostdinc", f"-I{_EMULATOR / 'include'}", "-include", "device.h"),
    # Kernels pun types and overflow integers, as nvcc lets them.
    *("-fno-strict-aliasing", "-fwrapv", "-fno-threadsafe-statics", "-fno-stack-protector"),
    *("-fvisibility=hidden", "-fsanitize=alignment,return", "-Wno-narrowing"),
    *("-Werror=vla", "-Werror=pointer-arith"),  # GNU C++ has these, and CUDA has not
)
#: With these, a kernel tells its observer of every access, call, index and basic block.
_OBSERVED = (
    "-DGEMMLAB_OBSERVED",
    "-O0",
    "-g1",
    "-fsanitize=thread",
    "-fsanitize-coverage=trace-pc",
)
# Else GCC sees no access in a struct that goes straight into or out of a call.
_OBSERVED_BY_GCC = ("-fsanitize=bounds", "-fno-elide-constructors")
_OBSERVED_BY_CLANG = (
    *("-fsanitize=array-bounds", "-fsanitize-coverage=bb,no-prune"),
    *("-mllvm", "-tsan-instrument-read-before-write"),
)
_TO_IR = ("-S", "-emit-llvm", "-g1", "-Xclang", "-disable-llvm-passes")
#: The scheduler's functions are found when the library is loaded.
_LINK = ("-shared", "-undefined", "dynamic_lookup") if sys.platform == "darwin" else ("-shared",)


@cache
def find_compiler() -> tuple[str, str]:
    """Its path, and its name with its version."""
    chosen = os.environ.get("CXX")
    names = (chosen,) if chosen else ("g++", "clang++", "c++")
    path = next(filter(None, map(shutil.which, names)), None)
    if sys.platform == "win32":
        raise DeviceError("CUDA's emulation needs Linux or macOS; on Windows, use WSL")
    if not path:
        raise DeviceError(
            f"$CXX names {chosen}, which is not installed"
            if chosen
            else "no C++ compiler is installed"
        )
    told = subprocess.run([path, "-dumpversion"], capture_output=True, text=True, check=False)
    return path, f"{Path(path).name} {told.stdout.strip()}"


@cache
def _is_clang() -> bool:
    """On macOS it also goes by the name g++."""
    told = subprocess.run([find_compiler()[0], "--version"], capture_output=True, check=False)
    return b"clang" in told.stdout


def build_scheduler() -> Path:
    return _built_once((_EMULATOR / "scheduler.cpp").read_text("utf-8"), _LINK, ".so")


def build_kernel(launch: Launch, folder: Path) -> Path:
    source = launch.source
    text = f'{host_text(source.text)}\n#line 1 "entry"\nGEMMLAB_ENTRY({launch.entry})\n'
    (folder / UNIT).write_text(text, "utf-8")
    flags = [*_KERNEL, "-O1" if source.is_optimized else "-O0", *source.options]
    support = [str(_built_once(source.support, ["-c"], ".o"))] if source.support else []
    if support:
        flags += [*_OBSERVED, *(_OBSERVED_BY_CLANG if _is_clang() else _OBSERVED_BY_GCC)]
    # Linked apart, since the flags would bring in the sanitizers' own libraries.
    unit, log = ["-x", "c++", UNIT], ""
    if _is_clang():
        ir = folder / "kernel.ll"
        unit, log = [ir.name], _compile(folder, *flags, *_TO_IR, *unit, "-o", ir.name)
        if not log:
            ir.write_text(_with_checked_copies(ir.read_text("utf-8")), "utf-8")
    log = log or _compile(folder, *flags, "-c", *unit, "-o", "kernel.o")
    log = log or _compile(folder, *_LINK, "kernel.o", *support, "-o", "kernel.so")
    if log:
        raise _rejected(launch, log)
    return folder / "kernel.so"


def _with_checked_copies(ir: str) -> str:
    """Clang 15, for one, does not check the alignment of a struct that is copied whole."""
    lines = dict(re.findall(r"(?m)^(!\d+) = !DILocation\(line: (\d+)", ir))

    def checked(copy: re.Match[str]) -> str:
        checks = (
            f"call void @gemmlab_check_copy(ptr {at}, i64 {size}, i32 {lines.get(copy[1], 0)}), "
            f"!dbg {copy[1]}\n"
            for size, at in re.findall(r"ptr align (\d+) (%[\w.]+)", copy[0])
        )
        return "".join(checks) + copy[0]

    ir = re.sub(r"call void @llvm\.memcpy.*?!dbg (!\d+)", checked, ir)
    # Before version 15, `ptr` is no type, and nothing was matched.
    return ir + "declare void @gemmlab_check_copy(ptr, i64, i32)\n" * ("@gemmlab_check_copy" in ir)


def _rejected(launch: Launch, log: str) -> CompileError:
    # Notes list the emulation's own overloads, which a reader cannot look up.
    lines = re.findall(r"(?m)^(?:\S.*(?:error|ld): .*|(?!entry:).*required from here)$", log)
    told = ("\n".join(lines) or log).replace(f"{_EMULATOR}{os.sep}", "")
    told = re.sub(r"(?m)^entry:[\d:]*", lambda _: f"the entry {launch.entry}:", told)
    return rejected(launch.source, told)


def _compile(folder: Path, *arguments: str) -> str:
    """The log of a failure."""
    command = [find_compiler()[0], *_COMMON, *arguments]
    environment = os.environ | {"LC_ALL": "C"}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, check=False)
    return (done.stderr.decode(errors="replace") or "it failed") if done.returncode else ""


def _built_once(text: str, flags: Sequence[str], suffix: str) -> Path:
    header = (_EMULATOR / "scheduler.h").read_text("utf-8")
    digest = hashlib.sha256(repr((find_compiler(), header, text)).encode()).hexdigest()[:32]
    try:
        return _kept_in(cache_folder() / "cuda" / f"{digest}{suffix}", text, flags)
    except OSError:  # a home that is read-only, or none
        return _kept_in(scratch_folder() / f"{digest}{suffix}", text, flags)


def _kept_in(path: Path, text: str, flags: Sequence[str]) -> Path:
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as name:
            Path(name, "unit.cpp").write_text(text, "utf-8")
            # A fortified longjmp refuses to change stacks.
            plain = "-O2", "-U_FORTIFY_SOURCE"
            if log := _compile(Path(name), *plain, *flags, "unit.cpp", "-o", "made"):
                raise DeviceError(f"{find_compiler()[1]} cannot build CUDA's emulation:\n{log}")
            Path(name, "made").replace(path)
    return path
