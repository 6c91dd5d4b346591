import shutil

import pytest

import gemmlab
from gemmlab import CompileError, ConfigError, DeviceError, Gemm, Reduce, custom, sanitize
from gemmlab.kernels.catalogue import find_variant
from gemmlab.kernels.own import edited
from gemmlab.sanitizing.shrinking import shrunk
from tests.own_kernels import NAIVE, TREE, changed, line_of

pytestmark = [
    pytest.mark.usefixtures("opencl"),
    pytest.mark.skipif(not shutil.which("oclgrind"), reason="no Oclgrind on PATH"),
]

RAGGED, ROWS = Gemm.random(19, 13, 7), Reduce.random((2, 100), axis=1)
BARRIER = "barrier(CLK_LOCAL_MEM_FENCE);"


def places(findings):
    return {(finding.kind, finding.line) for finding in findings}


def test_a_right_kernel_has_no_findings_and_a_large_problem_is_cut_down():
    findings = sanitize(Gemm.random(515, 257, 130), custom(NAIVE["opencl"]))
    assert findings == []
    assert repr(findings).startswith("no findings in custom-")
    assert repr(findings).endswith("on GEMM 35×33×34")


@pytest.mark.parametrize(
    ("old", "new", "verb"),
    [("k < K", "k <= K", "reads"), ("C[m * N + n]", "C[m * N + n + 1]", "writes")],
)
def test_an_overrun_by_one_cell_is_found_at_its_line(old, new, verb):
    source = changed(NAIVE["opencl"], (old, new))
    (finding,) = sanitize(RAGGED, custom(source))
    assert (finding.kind, finding.line) == ("overrun", line_of(source, new))
    assert f"{verb} outside a global buffer" in finding.message
    assert new in finding.code


def test_an_overrun_of_local_memory_is_found():
    source = changed(TREE["opencl"], ("totals[x] = i", "totals[x + 1] = i"))
    assert ("overrun", line_of(source, "totals[x + 1]")) in places(sanitize(ROWS, custom(source)))


def test_the_missing_barrier_that_a_cpu_driver_hides_is_found(opencl):
    # Each item reads what the one before it wrote, which works where they run in that order.
    source = changed(
        NAIVE["opencl"],
        ("    if (m >= M", "    __local float ones[LOCAL_X];\n    if (m >= M"),
        ("    float sum", "    int x = get_local_id(0);\n    ones[x] = 1.0f;\n    float sum"),
        ("= sum;", "= sum * ones[max(x - 1, 0)];"),
    )
    mine = custom(source, local_size=(8, 1))
    if opencl.kind == "cpu":
        assert gemmlab.run(RAGGED, mine).check.ok
    (finding,) = sanitize(RAGGED, mine)
    assert (finding.kind, finding.line) == ("race", line_of(source, "ones[x] ="))
    assert f"and {line_of(source, 'ones[max')}); a barrier is missing" in finding.message


def test_a_barrier_that_some_items_skip_is_found():
    source = changed(
        TREE["opencl"], ("    totals[x] =", "    if (i >= row_length) return;\n totals[x] =")
    )
    findings = sanitize(ROWS, custom(source))
    assert ("divergence", line_of(source, BARRIER)) in places(findings)
    assert "only 36 of a group's 64 work-items" in repr(findings)


def test_a_built_in_is_clean_until_it_is_edited():
    options = {"local_size": (8, 1), "precision": "fp16"}
    assert sanitize(ROWS, "grid_stride", **options) == []
    text = changed(find_variant("grid_stride").read("grid_stride.cl"), (BARRIER, ""))
    findings = sanitize(ROWS, edited("grid_stride", "grid_stride.cl", text), **options)
    assert {(each.kind, each.filename) for each in findings} == {("race", "grid_stride.cl")}
    assert all("totals[y]" in each.code for each in findings)


def test_a_compile_error_keeps_the_users_line():
    source = changed(TREE["opencl"], ("totals[0]", "oops[0]"))
    with pytest.raises(CompileError, match=rf"custom\.cl:{line_of(source, 'oops')}:"):
        sanitize(ROWS, custom(source))


def test_an_endless_loop_times_out():
    with pytest.raises(DeviceError, match="simulating GEMM 19×13×7 timed out after 1 s"):
        sanitize(RAGGED, custom(changed(NAIVE["opencl"], ("k++", ""))), timeout=1)


def test_glsl_and_a_missing_simulator_are_explained(monkeypatch, tmp_path):
    with pytest.raises(ConfigError, match="OpenCL only"):
        sanitize(RAGGED, custom(NAIVE["opengl"]))
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(DeviceError, match="apt install oclgrind"):
        sanitize(RAGGED, "naive")


def test_cutting_down_keeps_the_options_and_the_ragged_edges():
    large = Gemm.random(100, 64, 97, batch=5)
    small = shrunk(Gemm(large.a, large.b[0], alpha=2, beta=1, c=1, bias=1))
    assert (small.left_shape, small.right_shape) == ((2, 36, 33), (1, 33, 32))
    assert (small.alpha, small.beta, small.bias.shape) == (2, 1, (32,))
    assert str(shrunk(Reduce.random((100, 2051), op="max", axis=1))) == "max of 12×1027 over axis 1"
    assert shrunk(RAGGED) is RAGGED
