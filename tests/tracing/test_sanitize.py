import re

import numpy as np
import pytest

import gemmlab
from gemmlab import Call, Gemm, Reduce, custom, sanitize
from gemmlab.jobs.job import prepare
from gemmlab.kernels.catalogue import find_variant
from gemmlab.own import edited
from gemmlab.tracing import outside_reads_reach_result
from tests.oclgrind import simulated_faults
from tests.own_kernels import NAIVE, TREE, changed, line_of

RAGGED, ROWS = Gemm.random(19, 13, 7), Reduce.random((2, 100), axis=1)
BARRIER = {"opencl": "barrier(CLK_LOCAL_MEM_FENCE);", "opengl": "barrier();"}
X = np.arange(1, 33, dtype=np.float32)
_FRAMES = {
    "opencl": """__kernel void each(__global const float *x, __global float *y, __global int *n) {
int i = get_global_id(0), me = get_local_id(0); __local float pad[16]; __local int tally;
""",
    "opengl": """layout(std430) buffer X { float x[]; }; layout(std430) buffer Y { float y[]; };
layout(std430) buffer N { int n[]; }; shared float pad[16]; shared int tally;
void main() { int i = int(gl_GlobalInvocationID.x), me = int(gl_LocalInvocationID.x);
""",
}


def small(device, body):
    """Two groups of 16 items, which are to write `y`. In `body`, `|` is a barrier."""
    body = body.replace(" | ", f" {BARRIER[device.backend]} ")
    if device.backend == "opencl":
        body = re.sub(r"\bfloat\(", "(float)(", body)
    else:
        body = body.replace("atomic_add(&", "atomicAdd(")
    head = _FRAMES[device.backend]
    for binding in range(3):
        head = head.replace("(std430)", f"(std430, binding = {binding})", 1)
    kernel = custom(f"{head}{body}\n}}", kind="call", launch=(32,), local_size=16)
    n = np.zeros(2, np.int32)
    return Call({"x": X, "n": n}, expect={"y": X, "n": n}), kernel, head.count("\n")


def places(findings):
    return {(finding.kind, finding.line) for finding in findings}


RIGHT = [
    "y[i] = 0.0f; for (int k = 0; k < 3; k++) y[i] += x[k];",
    "pad[me] = x[i]; | y[i] = pad[15 - me];",
    "tally = 0; | atomic_add(&tally, 1); | y[i] = x[tally];",
    "y[i] = x[i]; atomic_add(&n[0], 1);",
    "pad[me] = x[i]; for (int k = 0; k < 3; k++) { | y[i] = pad[k]; }",
    "if (i >= 16) { y[i] = 0.0f; return; } pad[me] = x[i]; | y[i] = pad[0];",
    "if (me < 9) pad[me] = x[i]; | float s = pad[me]; | pad[me] = x[i]; | "
    "if (me < 9) y[i] = s; if (me == 0) for (int k = 9; k < 16; k++) y[i + k] = pad[k];",
    "if (me == 15) tally = 2; | y[i] = 0.0f; for (int k = 0; k != tally; k++) y[i] += x[k];",
    "if (me == 0) tally = 2; | for (int k = 0; k < tally; k++) { | y[i] = x[k]; }",
    "float sum; for (int k = 0; k < 3; k++) sum = k == 0 ? x[0] : sum + x[k]; y[i] = sum;",
    "for (int j, k = 0; k < 3; k++) y[i] = x[k];",
    "float own[2]; for (int k = 0; k < 2; k++) own[k] = 0.0f; own[me % 2] += x[i]; y[i] = own[0];",
]
# The kind, the cause, the line of the body, and some words of the message.
WRONG = {
    "y[i] = x[i + 1];": ("overrun", "read", 1, "(31, 0, 0) reads outside a global buffer: x[32]"),
    "y[i] = x[i - 1];": ("overrun", "read", 1, "x[-1]"),
    "y[i] = x[i];\ny[i + 1000000] = 0.0f;": ("overrun", "write", 2, "y[1000000]"),
    "y[i] = x[i];\npad[me + 1] = x[i];": ("overrun", "index", 2, "index 16 of pad"),
    "float own[4];\nfor (int k = 0; k < 5; k++) own[k] = x[k];\ny[i] = own[0];": (
        "overrun",
        "index",
        2,
        "index 4 of own, an array of 4",
    ),
    "pad[me] = x[i];\ny[i] = pad[max(me - 1, 0)];": ("race", "no barrier", 1, "barrier is missing"),
    "pad[me] = x[i]; | \ny[i] = pad[15 - me];\npad[me] = 0.0f;": ("race", "read-write", 2, "pad["),
    "y[i] = x[i];\npad[0] = x[i];": ("race", "write-write", 2, "both write pad[0]"),
    "y[i] = x[i];\nif (me == 0) n[0] += 1;": ("race", "needs atomic", 2, "use an atomic"),
    "y[i] = x[i];\nif (i == 0) n[0] = 1; if (i == 16) y[i] += n[0];": (
        "race",
        "groups",
        2,
        "only a new launch",
    ),
    "pad[me] = 0.0f; | \npad[me / 2]++; | y[i] = x[i];": ("race", "needs atomic", 2, "pad[0]"),
    "tally = 0; | y[i] = x[i];\nint old = tally;\ntally = old + me;": (
        "race",
        "needs atomic",
        2,
        "can be lost",
    ),
    "y[i] = x[i];\nif (me > 11) return;\n | ": ("divergence", "barrier", 2, "only 12 of"),
    "for (int k = 0; k < 3; k++) { | y[i] = x[i];\nif (me < 4) { | } }": (
        "divergence",
        "barrier",
        2,
        "only 4 of",
    ),
    "for (int k = 0; k < 3; k++) { | y[i] = x[i];\nif (me > 4) { | } }": (
        "divergence",
        "barrier",
        2,
        "only 11 of",
    ),
    "if (me > 4) { | }\ny[i] = x[i]; | ": ("divergence", "barrier", 1, "only 11 of"),
    "y[i] = x[i];\nfor (int k; k < 4; k++) y[i] = x[k];": ("unset", "private", 2, "reads k before"),
    "y[i] = x[i];\nfloat s;\ny[i] = s;": ("unset", "private", 2, "the variable s"),
    "y[i] = x[i];\nfor (int k = 0; k < me; k++) { | }": ("divergence", "barrier", 2, "only 15 of"),
    "y[i] = x[i];\nif (me < 4) { | }\nelse { | }": ("divergence", "barrier", 2, "waits on line"),
    "if (me < 9) pad[me] = x[i]; | \ny[i] = pad[me];": ("unset", "local", 2, "pad[9] before"),
    "if (me < 9) pad[me] = x[i]; | \nif (me == 1) pad[1] += pad[9]; | if (me != 1) y[i] = pad[1];"
    "if (me == 2) y[i - 1] = 0.0f;": ("unset", "local", 2, "(1, 0, 0) reads pad[9]"),
    "y[i] += x[i];": ("unset", "output", 1, "reads y[0] before it is set"),
    "float sum;\nsum += x[i];\ny[i] = sum;": ("unset", "private", 2, "reads sum before"),
    "float own[2];\nown[1] = own[1] + x[i];\ny[i] = own[1];": ("unset", "private", 2, "own"),
    "if (i < 29) y[i] = x[i];": ("unset", "never", 1, "no work-item writes 3 of the 32"),
    "for (int k = 0; k < 32; k++) y[k] = x[k];": ("repeated", "write", 1, "32 work-items write"),
}


@pytest.mark.parametrize("body", RIGHT)
def test_a_right_kernel_has_no_findings(device, body):
    call, kernel, _ = small(device, body)
    assert sanitize(call, kernel, device=device) == []


@pytest.mark.parametrize("body", WRONG)
def test_a_fault_is_one_finding_with_its_line_and_its_items(device, body):
    (call, kernel, before), (kind, cause, line, words) = small(device, body), WRONG[body]
    (found,) = sanitize(call, kernel, device=device)
    assert (found.kind, found.cause, found.line) == (kind, cause, before + line)
    assert words in found.message
    assert found.code.startswith(body.split("\n")[line - 1].partition("|")[0].strip())


@pytest.mark.parametrize(
    ("sources", "old", "new"),
    [
        (NAIVE, "k < K", "k <= K"),
        (NAIVE, "if (m >= M || n >= N) return;", "if (n >= N) return;"),
        (TREE, BARRIER["opencl"], ""),
        (TREE, "    totals[x] =", "    if (i >= row_length) return;\n totals[x] ="),
    ],
    ids=["read", "write", "race", "divergence"],
)
def test_oclgrind_names_the_same_kinds_and_lines(opencl, sources, old, new):
    problem = RAGGED if sources is NAIVE else ROWS
    kernel = custom(changed(sources["opencl"], (old, new)))
    findings = sanitize(problem, kernel, device=opencl)
    # Where an item returns early, it names the barrier and not the `return`.
    found = {(e.kind, e.lines[-1] if e.kind == "divergence" else e.line) for e in findings}
    simulated = simulated_faults(prepare(problem, kernel, device=opencl))
    # It keeps one access a cell, and so misses the second race of that kernel.
    assert simulated == found - {("race", line_of(TREE["opencl"], "+= totals"))} != set()


def test_a_kernel_for_one_size_is_checked_at_that_size(device):
    source = changed(NAIVE[device.backend], ("k < K", "k < 130"), ("m * K", "m * 130"))
    findings = sanitize(Gemm.random(215, 257, 130), custom(source), device=device)
    assert findings == []
    assert "on GEMM 215×257×130" in repr(findings)
    assert "were traced: (0, 0, 0), " in repr(findings)


def test_a_private_array_that_is_too_small_for_k_is_found(device):
    kept = "float row[64];\nfor (int k = 0; k < K; k++) row[k] = A[m * K + k];\nfloat sum"
    source = changed(NAIVE[device.backend], ("A[m * K + k]", "row[k]"), ("float sum", kept))
    assert sanitize(Gemm.random(300, 300, 64), custom(source), device=device) == []
    findings = sanitize(Gemm.random(300, 300, 65), custom(source), device=device)
    assert ("overrun", line_of(source, "row[k] =")) in places(findings)


@pytest.mark.parametrize("test", ["-1 < 1u", "1u - 2u < 3u", "-1 < one", "-2 / 2u < 1u"])
def test_a_negative_number_beside_an_unsigned_one_hides_no_overrun(device, test):
    own = "float own[4]; for (int k = 0; k < 4; k++) own[k] = x[i]; uint one = 1u;"
    call, kernel, _ = small(device, f"{own}\ny[i] = own[{test} ? 0 : 5];")
    assert [each.cause for each in sanitize(call, kernel, device=device)] == ["index"]


def test_a_loop_up_to_the_largest_unsigned_number_hides_no_overrun(device):
    if device.backend == "opengl" and "NVIDIA" in device.vendor:
        pytest.skip("NVIDIA's compiler refuses the loop itself, for its negative count")
    loop = "for (uint k = 0u; k < ~0u; k++) { if (k > 4u) break; own[k] = x[i]; }"
    call, kernel, _ = small(device, f"float own[4];\n{loop}\ny[i] = own[0];")
    assert [each.cause for each in sanitize(call, kernel, device=device)] == ["index"]


def test_an_overrun_is_found_in_a_group_that_would_not_have_been_chosen(device):
    source = changed(NAIVE[device.backend], ("B[k * N + n]", "B[m == 77 && n == 50 ? -1 : n]"))
    (found,) = sanitize(Gemm.random(200, 200, 100), custom(source), device=device)
    assert "work-item (50, 77, 0) reads outside" in found.message


def test_a_fence_is_no_barrier(opengl):
    source = changed(TREE["opengl"], (BARRIER["opengl"], "memoryBarrierShared();"))
    assert "memoryBarrierShared() is only a fence" in repr(sanitize(ROWS, custom(source)))


def test_a_barrier_orders_only_the_memory_that_it_names(opencl):
    body = "y[i] = x[i]; | if (me == 0) n[i / 16] = y[i + 1];"
    call, kernel, _ = small(opencl, body)
    assert "needs CLK_GLOBAL_MEM_FENCE" in repr(sanitize(call, kernel))
    call, kernel, _ = small(opencl, body.replace("|", "barrier(CLK_GLOBAL_MEM_FENCE);"))
    assert sanitize(call, kernel) == []


@pytest.mark.parametrize(
    ("barrier", "is_race"),
    [
        ("barrier(0)", True),
        ("cl_mem_fence_flags f = CLK_GLOBAL_MEM_FENCE; barrier(f)", True),
        ("uint f = n[0] ? 0 : CLK_LOCAL_MEM_FENCE; barrier(f | CLK_GLOBAL_MEM_FENCE)", False),
    ],
)
def test_a_barriers_fences_are_its_value_at_run_time(opencl, barrier, is_race):
    body = f"pad[me] = x[i]; {barrier.replace(' | ', '|')}; y[i] = pad[15 - me];"
    call, kernel, _ = small(opencl, body)
    assert ("needs CLK_LOCAL_MEM_FENCE" in repr(sanitize(call, kernel))) == is_race


def test_a_sum_that_all_add_to_and_none_starts_is_unset_too(device):
    call, kernel, _ = small(device, "tally += me; | y[i] = x[i];")
    assert [each.cause for each in sanitize(call, kernel, device=device)] == [
        "needs atomic",
        "local",
    ]


@pytest.mark.usefixtures("on_a_cpu")
@pytest.mark.parametrize("fence", ["", "mem_fence(CLK_GLOBAL_MEM_FENCE);"])
def test_a_lock_orders_what_it_guards_if_it_has_fences(opencl, fence):
    guarded = f"{fence}\nint old = n[1];\nn[1] = old + i; {fence} atomic_xchg(n, 0);"
    call, kernel, _ = small(opencl, f"y[i] = x[i]; if (!atomic_cmpxchg(n, 0, 1)) {{ {guarded} }}")
    assert [each.cause for each in sanitize(call, kernel)] == ([] if fence else ["lock"])


@pytest.mark.parametrize(
    ("cell", "setting", "is_unset"),
    [
        ("float3", "z[me].x = z[me].y = z[me].z = 1;", False),
        ("float3", "z[me].x = z[me].y = 1;", True),
        ("float4", "z[me].xyz = 1;", True),
        ("struct { char c; float x; }", "z[me].c = z[me].x = 1;", False),
        ("struct { char c; float x; }", "if (me) z[me].c = z[me].x = 1;", True),
    ],
)
def test_padding_need_not_be_set(opencl, cell, setting, is_unset):
    body = f"typedef {cell} T; __local T z[16]; {setting} T whole = z[me]; y[i] = whole.x;"
    call, kernel, _ = small(opencl, body)
    assert [each.cause for each in sanitize(call, kernel)] == (["local"] if is_unset else [])


@pytest.mark.parametrize(
    ("body", "reaches"),
    [
        ("float next = x[i + 1]; y[i] = i < 31 ? next : 0.0f;", False),
        ("y[i] = x[i] + x[0] * 1e-30f * x[i + 1];", True),
        ("y[i] = max(x[i], x[i + 1]);", True),
        ("y[i] = float(n[i] > 0);", True),
        ("y[i] = x[i + 1]; y[i + 32] = 0.0f;", None),
    ],
)
def test_whether_an_outside_read_reaches_the_result(device, body, reaches):
    call, kernel, _ = small(device, body)
    assert outside_reads_reach_result(gemmlab.trace(call, kernel, device)) is reaches


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("y[i] = (*(__global const float4 *)(x + 1)).x;", "misaligned"),
        ("float own[2] = {0}, *p = own; y[i] = p[me];", "read"),
        ("float own[3]; vstore4(x[i], 0, own); y[i] = own[0];", "write"),
    ],
)
def test_pointers_are_held_to_their_arrays(opencl, body, cause):
    call, kernel, _ = small(opencl, body.replace("vstore4(x[i]", "vstore4((float4)x[i]"))
    assert [each.cause for each in sanitize(call, kernel)] == [cause]


def test_a_member_of_a_packed_struct_may_lie_anywhere(opencl):
    packed = "typedef struct __attribute__((packed)) { char tag; int value; } pair;"
    call, kernel, _ = small(opencl, f"{packed} y[i] = ((__global const pair *)x)[me].value;")
    assert sanitize(call, kernel) == []


def test_a_built_in_is_clean_until_it_is_edited(device):
    options = {"local_size": (8, 1), "precision": "fp16", "device": device}
    filename = f"grid_stride.{'cl' if device.backend == 'opencl' else 'comp'}"
    assert sanitize(ROWS, "grid_stride", **options) == []
    text = changed(find_variant("grid_stride").read(filename), (BARRIER[device.backend], ""))
    findings = sanitize(ROWS, edited("grid_stride", filename, text), **options)
    assert {(each.kind, each.filename) for each in findings} == {("race", filename)}
    assert all("totals[" in each.code for each in findings)


def test_oclgrind_is_not_needed(device, monkeypatch):
    monkeypatch.setattr("shutil.which", lambda name: None)
    assert sanitize(gemmlab.run(RAGGED, "naive", device=device)) == []


def test_a_missing_barrier_does_not_pass_on_what_the_last_run_left(device):
    (call, right, _), (_, wrong, _) = (
        small(device, f"pad[me] = x[me];{wait}y[i] = x[i] + pad[15 - me] - x[15 - me];")
        for wait in (" | ", " ")
    )
    for _ in range(5):
        assert gemmlab.run(call, right, device=device).check.ok
        # A GPU runs the 16 items in step, which makes up for the barrier.
        assert device.kind == "gpu" or not gemmlab.run(call, wrong, device=device).check.ok


def test_local_memory_starts_as_nan(device):
    (call, filling, _), (_, reading, _) = (
        small(device, f"if (n[0] == {start}) pad[me] = x[me]; | y[i] = x[i] + pad[1] - x[1];")
        for start in (0, 1)
    )
    assert gemmlab.run(call, filling, device=device).check.ok
    run = gemmlab.run(call, reading, device=device)
    assert not run.check.ok
    # An H100 that other processes were using too has been seen to give zeros instead.
    assert device.kind == "gpu" or np.isnan(run.output).all()
