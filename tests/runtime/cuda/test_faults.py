"""What a GPU refuses, the emulation refuses too. With a GPU, `cuda` is that."""

import os
import re
import shutil
import subprocess
import sys

import pytest

from gemmlab import CompileError, ConfigError, DeviceError
from gemmlab.errors import WorkgroupError
from gemmlab.languages.source import Source
from gemmlab.runtime.cuda.host_compiler import build_kernel
from gemmlab.runtime.cuda.launching import rejected
from gemmlab.runtime.discovery import matching_devices
from gemmlab.runtime.messages import Inspect
from gemmlab.runtime.worker import worker_for
from tests.runtime.cuda.launches import launch_of, output_of

SPILLING = """float kept[200];
#pragma unroll
for (int j = 0; j < 200; j++) kept[j] = X[j * i];
__shared__ float tile[256]; tile[i] = X[i]; __syncthreads();
#pragma unroll
for (int j = 0; j < 200; j++) Y[j + i] = kept[199 - j] * tile[j];"""


@pytest.mark.parametrize(
    ("launch", "error", "words"),
    [
        (launch_of("Y[i] = nonsense;"), CompileError, r"test\.cu:3\b.*nonsense"),
        (
            launch_of("*(float4 *)(Y + 4 * i) = *(const float4 *)(X + 1);", threads=(1, 1, 1)),
            DeviceError,
            "misaligned address",
        ),
        (launch_of("Y[(long)(X[1] + i) << 36] = 1;"), DeviceError, "illegal address"),
        (launch_of("assert(X[i] < 5);"), DeviceError, "assertion"),
        (
            launch_of("__shared__ volatile float s[12289]; s[i] = X[i]; Y[i] = s[i];"),
            (ConfigError, CompileError),
            "shared (memory|data)",
        ),
        (launch_of("Y[i] = 0;", shared=228 << 10), ConfigError, "228 KiB of shared memory"),
        (launch_of("Y[0] = 0;", blocks=(1, 65536, 1)), ConfigError, "CUDA allows"),
        (launch_of("Y[i] = 0;", qualifier="__launch_bounds__(16)"), WorkgroupError, "16 threads"),
    ],
    ids=["name", "alignment", "address", "assert", "static", "dynamic", "grid", "bounds"],
)
def test_each_device_refuses_it_and_goes_on(launch, error, words):
    for device in matching_devices("cuda"):
        with pytest.raises(error, match=words):
            output_of(device, launch)
        assert output_of(device, launch_of("Y[i] = X[i] + 1;"))[3] == 4


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("Y[i] = ((const float2 *)(X + i))->x;", r"thread (1, 0, 0) of block (0, 0, 0) used a mis"),
        ("assert(i != 7);", "thread (7, 0, 0) of block (0, 0, 0) failed the assertion `i != 7`"),
        (
            "if (i < 8) Y[i] = __shfl_sync(~0u, i, 0); __syncthreads();",
            "waits for lanes of its mask",
        ),
        ('asm volatile("mov.u32 %0, %laneid;" : "=f"(Y[i]));', "inline PTX cannot be emulated"),
        ("Y[i] = __fmaf_rz(i, 2, 3);", "NVRTC accepts this kernel"),
        ("Y[i] = [](int j) { if (j) return 1; }(i);", "returns no value"),
        ("Y[i] = __shfl_down(i, 1);", "shuffles and votes take a mask"),
        ("Y[i] = min(i, 3.0f);", 'more than one instance of overloaded function "min"'),
    ],
)
def test_the_emulation_names_the_line(emulation, body, words):
    with pytest.raises(Exception, match=rf"(?s)test\.cu:3\b.*{re.escape(words)}"):
        output_of(emulation, launch_of(body))


def test_clang_refuses_a_misaligned_vector_that_is_copied_whole():
    if not (clang := shutil.which("clang++-15") or shutil.which("clang++")):
        pytest.skip("clang is not installed")
    script = """
from gemmlab.runtime.discovery import matching_devices
from tests.runtime.cuda.launches import launch_of, output_of
for start in (4, 1):
    launch = launch_of(f"float4 v = *(const float4 *)(X + {start}); Y[i] = v.y;")
    print(output_of(matching_devices("cuda")[-1], launch)[0])
"""
    env = os.environ | {"CXX": clang, "CUDA_VISIBLE_DEVICES": ""}
    done = subprocess.run([sys.executable, "-c", script], env=env, capture_output=True, text=True)
    assert done.stdout == "5.0\n"
    assert re.search(r"test\.cu:3\b.*misaligned address", done.stderr)


@pytest.mark.parametrize("body", ["float a[i + 1];", "__shared__ float s[2] = {0};"])
def test_the_host_compiler_alone_refuses_what_only_it_could_take(body, tmp_path):
    with pytest.raises(CompileError, match=r"test\.cu:3\b"):
        build_kernel(launch_of(body), tmp_path)


def test_a_log_names_the_users_file_once():
    source = Source("sum_kernel.cu", "", "a\nb\n")
    told = str(rejected(source, "kernel.cu(1): error\nkernel.cu:2:5: error"))
    assert re.findall(r"\S+\.cu:\d", told) == ["sum_kernel.cu:1", "sum_kernel.cu:2"]


def test_an_asynchronous_copy_has_not_arrived_before_its_wait(emulation):
    body = """__shared__ float s[2][32];
        for (int j = 0; j < 2; j++)
            __pipeline_memcpy_async(&s[j][i], X + i, 4), __pipeline_commit();
        __pipeline_wait_prior(1);
        Y[i] = s[0][i] + 100 * isnan(s[1][i]);"""
    assert output_of(emulation, launch_of(body, "#include <cuda_pipeline.h>\n"))[5] == 105


def test_a_trace_that_is_refused_its_addresses_says_so():
    script = (
        "import resource, gemmlab; from tests.own.test_cuda import PLAIN, RAGGED\n"
        "resource.setrlimit(resource.RLIMIT_AS, (64 << 30, 64 << 30))\n"
        "gemmlab.trace(RAGGED, gemmlab.custom(PLAIN))"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "lift `ulimit -v`" in done.stderr.splitlines()[-1]


def test_inline_ptx_that_no_thread_reaches_does_no_harm(emulation):
    helper = '__device__ void unused(int &x) { asm("mov.u32 %0,\\n 1;"\n : "=r"(x)); }\n'
    launch = launch_of('asm volatile("" ::: "memory"); Y[i] = __LINE__;', helper)
    assert output_of(emulation, launch)[0] == 5


def test_shared_memory_starts_as_nan_in_every_block(emulation):
    body = "__shared__ float s; Y[i] = s != s; s = 1;"
    assert output_of(emulation, launch_of(body, threads=(1, 1, 1), blocks=(3, 1, 1))).all()


def test_printf_reaches_the_log(cuda):
    output_of(cuda, launch_of('if (i == 3) printf("%d: %.1f\\n", i, X[i]); Y[i] = 0;'))
    assert worker_for(cuda).log == "3: 3.0\n"


def test_nvrtc_tells_registers_and_spills_for_any_architecture(emulation):
    def usage(bounds, architecture):
        launch = launch_of(SPILLING, qualifier=f"__launch_bounds__({bounds})")
        return worker_for(emulation).ask(Inspect(emulation, launch, architecture))

    roomy, tight = usage(128, "sm_75"), usage(1024, "sm_120")
    assert (roomy.capability, roomy.spill_bytes, roomy.local_bytes) == ((7, 5), 0, 1024)
    assert roomy.registers > 200
    assert (tight.capability, tight.registers) == ((12, 0), 64)
    assert tight.spill_bytes > 400
    assert re.search(r"\.loc\s+1 5 \d+\n.*ld\.global", roomy.assembly, re.DOTALL)
    assert re.findall(r'\.file\s+1 "(.*?)"', roomy.assembly) == ["kernel.cu"]
    with pytest.raises(ConfigError, match=r"no architecture 'T4'.*sm_75"):
        usage(128, "T4")


def test_a_user_with_no_home_runs_cuda_and_leaves_nothing_behind(emulation, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import pwd; pwd.getpwuid = {}.__getitem__")
    (scratch := tmp_path / "scratch").mkdir()
    kept = {n: v for n, v in os.environ.items() if not re.match("HOME|XDG_|GEMMLAB_", n)}
    paths = {"PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path]), "TMPDIR": str(scratch)}
    script = (
        "import gemmlab; from tests.runtime.cuda.launches import *\n"
        "emulation = next(each for each in gemmlab.devices() if each.is_emulation)\n"
        "print(output_of(emulation, launch_of('Y[i] = X[i];'))[3])\n"
        "print(gemmlab.run(gemmlab.Gemm([[2.0]], [[3.0]]), device='opengl').output)"
    )
    command = [sys.executable, "-c", script]
    done = subprocess.run(command, env=kept | paths, capture_output=True, text=True)
    assert done.stdout == "3.0\n[[6.]]\n", done.stderr
    assert not list(scratch.glob("gemmlab*"))
