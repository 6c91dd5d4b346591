"""`explain` on real traces. No test here reads a time that was measured here."""

import copy
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

import gemmlab
from gemmlab import Call, ConfigError, Gemm, Reduce, course, custom
from gemmlab.explaining import profiling
from gemmlab.explaining.explaining import explained
from gemmlab.explaining.model import HERTZ, charges
from gemmlab.explaining.occupancy import Gpu, occupancy
from gemmlab.explaining.profiling import profile
from gemmlab.jobs.job import prepare
from gemmlab.runs.run import job_of
from gemmlab.runtime.messages import Usage
from gemmlab.runtime.ptxas import usage_in
from gemmlab.tracing import Space
from gemmlab.views.explanation import explanation_figure, explanation_html
from tests.helpers import device_for
from tests.own_kernels import NAIVE, changed, line_of

SQUARE = Gemm.random(128, 128, 128)
LADDER = {
    trial.config.variant: trial
    for trial in course.recorded("ladder").study.trials
    if trial.config.backend == "opencl"
}
H100 = LADDER["naive"].device
#: What the H100's driver tells of the ladder.
REGISTERS = {"naive": 32, "coalesced": 32, "shared_tile": 32, "register_tile": 64, "pipelined": 215}
LOG = """ptxas info    : Compiling entry function 'other' for 'sm_90a'
ptxas info    : Function properties for other
ptxas         .     0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads
ptxas info    : Used 4 registers, used 0 barriers
ptxas info    : Compiling entry function 'gemm' for 'sm_90a'
ptxas info    : Function properties for gemm
ptxas         .     152 bytes stack frame, 208 bytes spill stores, 196 bytes spill loads
ptxas info    : Used 64 registers, used 1 barriers, 8192 bytes smem
"""


@cache
def ran(variant, **options):
    if variant == "pipelined":  # a CPU would get a far smaller block
        options = {"local_size": (16, 8), "params": {"rows": 16, "columns": 8}}
    return gemmlab.run(SQUARE, variant, device=device_for("opengl"), **options)


def timed(run, seconds, **changes):
    twin = copy.copy(run)
    vars(twin).update(timing=replace(run.timing, samples=(seconds,)), **changes)
    return twin


def on_h100(run, seconds, usage=None):
    """The run's real trace, with a time and a driver's report that are given."""
    counted = profile(job_of(run))
    main = replace(counted.main, usage=usage or Usage())
    return timed(run, seconds, device=H100), replace(counted, main=main, stages=(main,))


def explain_given(*pairs):
    return explained(*zip(*pairs, strict=True))


@pytest.mark.parametrize(
    ("slower", "faster", "cause", "code"),
    [
        ("naive", "coalesced", "scattered", "A[g * a_step"),
        ("coalesced", "shared_tile", "global", "A[g * a_step"),
        ("shared_tile", "register_tile", "local", "a_tile["),
        ("register_tile", "pipelined", "local", "a_tile["),
    ],
)
@pytest.mark.usefixtures("on_a_cpu")
def test_each_step_of_the_ladder_in_either_order(slower, faster, cause, code):
    for pair in ((slower, faster), (faster, slower)):
        view = gemmlab.explain(*map(ran, pair))
        assert view.reasons[0].cause == cause
        assert any(code in line.code for line in view.reasons[0].lines)
        assert {line.filename for line in view.reasons[0].lines} == {f"{slower}.comp"}


@pytest.mark.parametrize("name", ["naive", "coalesced", "shared_tile", "register_tile"])
def test_the_model_is_near_the_recorded_times_of_an_h100(opengl, name):
    trial = LADDER[name]
    problem = Gemm(*np.zeros((2, 1024, 1024), np.float32))
    config = trial.config
    job = prepare(problem, name, device=opengl, local_size=config.local_size, params=config.params)
    counted = profile(job)
    main = replace(counted.main, usage=Usage(REGISTERS[name]))
    steady = [
        c
        for c in charges(replace(counted, stages=(main,)), Gpu(is_present=True))
        if c.cause != "waves"
    ]
    cycles = sum(each.cycles for each in steady if each.cause != "launches")
    assert cycles / HERTZ * trial.problem.flops / problem.flops == pytest.approx(
        trial.seconds, rel=0.2
    )


@pytest.mark.parametrize(
    ("problem", "variant"),
    [
        (Gemm.random(40, 24, 300), "shared_tile"),
        (Gemm.random(32, 32, 333), "naive"),
        (Reduce.random((70, 400), axis=1), "serial"),
    ],
    ids=str,
)
def test_counts_from_a_few_groups_and_shorter_sums_are_those_of_the_whole(
    opengl, problem, variant, monkeypatch
):
    job = prepare(problem, variant, device=opengl)
    whole = gemmlab.trace(problem, variant, opengl)
    assert whole.complete
    monkeypatch.setattr(profiling, "_MOST_RECORDS", 1000)
    counted = profile(job)
    assert counted.depths
    for space, unit in ((Space.GLOBAL, "sectors"), (Space.LOCAL, "wavefronts")):
        traffic = counted.main.tally.traffic.items()
        loads = [each for place, each in traffic if (place.space, place.kind) == (space, "load")]
        name = f"{space.name.lower()}_load"
        assert sum(each.requests for each in loads) == whole.counts[f"{name}_requests"]
        assert sum(each.cost for each in loads) == pytest.approx(whole.counts[f"{name}_{unit}"])


def test_a_kernel_of_one_size_is_not_traced_at_another(opengl, monkeypatch):
    monkeypatch.setattr(profiling, "_MOST_RECORDS", 1000)
    source = changed(NAIVE["opengl"], ("k < K", "k < 300"))
    counted = profile(prepare(Gemm.random(16, 16, 300), custom(source)))
    assert not counted.depths
    assert counted.main.tally.work.bare_loads == 600 * counted.main.groups


@pytest.mark.usefixtures("on_a_cpu")
def test_a_bank_conflict_and_its_padding(device):
    tiled = course.solution("tiles", backend=device.backend)
    source = changed(
        tiled,
        ("b_tile[16][16]", "b_tile[16][16 + PAD]"),
        *(("b_tile[y][x]", "b_tile[x][y]"), ("b_tile[k][x]", "b_tile[x][k]")),
    )
    kernel = custom(source, local_size=(16, 16), defines={"PAD": [0, 1]})
    runs = [gemmlab.run(Gemm.random(32, 32, 64), kernel, params={"PAD": pad}) for pad in (0, 1)]
    first = gemmlab.explain(*runs).reasons[0]
    assert "load of b_tile takes 8 wavefronts, where 1 would do" in first.text
    assert first.lines[0].number == line_of(source, "b_tile[x][k]")


@pytest.mark.usefixtures("on_a_cpu")
def test_idle_lanes_and_tiles_that_hang_over_the_edge(opengl):
    narrow = gemmlab.explain(*(ran("coalesced", local_size=(x, 1)) for x in (4, 32))).reasons[0]
    assert "A group of 4 leaves 28 lanes empty" in narrow.text
    flat = gemmlab.run(Gemm.random(16, 128, 64), "register_tile", device=opengl)
    assert "75% of its tiles' area lies outside" in repr(gemmlab.explain(flat))


@pytest.mark.usefixtures("on_a_cpu")
def test_a_reduction_and_a_call(opengl):
    rows = Reduce.random((256, 1024), axis=1)
    serial, other = (gemmlab.run(rows, name, device=opengl) for name in ("serial", "grid_stride"))
    assert gemmlab.explain(serial, other).reasons[0].cause == "scattered"
    a = np.random.default_rng(0).standard_normal((64, 64), np.float32)
    call = Call({"A": a, "B": a, "M": 64, "N": 64, "K": 64}, expect={"C": a @ a})
    source = changed(NAIVE["opengl"], ("int n =", "int m ="), (", m =", ", n ="))
    run = gemmlab.run(call, custom(source, kind="call", launch=("M", "N")))
    assert "load of A touches 16 sectors" in gemmlab.explain(run).reasons[0].text


def test_it_says_whether_the_time_follows():
    cpu = replace(device_for("opengl"), kind="cpu")
    naive, coalesced = (on_h100(ran(name), 1.0)[1] for name in ("naive", "coalesced"))

    def verdict(device, seconds):
        runs = [timed(ran(n), s, device=device) for n, s in (("naive", seconds), ("coalesced", 1))]
        return explained(runs, [naive, coalesced]).verdict

    assert "The CPU's time does not follow" in verdict(cpu, 0.9)
    assert "does not follow" not in verdict(cpu, 5.0)
    assert "not the whole story" in verdict(H100, 40.0)


def test_spills_occupancy_and_waves_where_the_driver_tells():
    plain = on_h100(ran("register_tile"), 1.0, Usage(64, 0, 0, 8192, (9, 0)))
    spilling = on_h100(ran("register_tile"), 9.0, Usage(64, 800, 800, 8192, (9, 0)))
    first = explain_given(plain, spilling).reasons[0]
    assert (first.cause, first.basis) == ("spills", "driver")
    assert "It launches 4 workgroups, and 132 compute units hold 528" in str(explain_given(plain))

    def warps(items, usage):
        stage, gpu = plain[1].main, Gpu(is_present=True)
        launch = replace(stage.launch, local_size=(items, 1, 1))
        return occupancy(replace(stage, launch=launch, usage=usage, local_bytes=0), gpu).warps

    # As Nsight Compute gives them on an H100.
    assert [warps(256, Usage(count)) for count in (32, 40, 64, 120, 215)] == [64, 48, 32, 16, 8]
    assert warps(32, Usage(32, local_bytes=48004)) == 4
    # As the steps in a launch's time show them under OpenGL there.
    under_opengl = [Usage(local_bytes=n << 10, unit_local_bytes=48 << 10) for n in (8, 13, 17, 33)]
    assert [warps(128, usage) for usage in under_opengl] == [24, 12, 8, 4]


def test_the_assemblers_log_is_read_for_the_right_kernel():
    assert usage_in(LOG, "gemm") == Usage(64, 208, 152, 8192)
    assert usage_in(LOG, "other") == Usage(4, 0, 0, None)
    assert usage_in("", "gemm") == Usage()


def test_what_cannot_be_explained_is_refused(opengl):
    wrong = gemmlab.run(SQUARE, custom(changed(NAIVE["opengl"], ("+=", "-="))))
    other = gemmlab.run(Reduce.random(100), "tree", device=opengl)
    empty = gemmlab.run(Gemm.random(0, 3, 3), "naive", device=opengl)
    for runs, words in [
        ([SQUARE], "explain takes runs, not Gemm"),
        ([ran("naive"), wrong], "is wrong"),
        ([ran("naive"), other], "no rate in common"),
        ([empty], "launches no work-item"),
    ]:
        with pytest.raises(ConfigError, match=words):
            gemmlab.explain(*runs)


def test_it_shows_in_a_notebook_a_figure_and_a_report_with_a_wrong_runs_hint(opengl, tmp_path):
    marked = changed(NAIVE["opengl"], ("+ n];", "+ n]; // <i>$x$"))
    view = gemmlab.explain(gemmlab.run(SQUARE, custom(marked)), ran("register_tile"))
    html = view._repr_mimebundle_()[0]["text/html"]
    assert "&lt;i&gt;$x$" in html
    assert view.figure(dark=True).get_figheight() > 1
    wrong = gemmlab.run(SQUARE, custom(changed(marked, ("k = 0", "k = 1"))))
    page = gemmlab.report([view, wrong], tmp_path / "why.html").read_text("utf-8")
    assert html in page
    assert "1 of 128 terms is missing" in page


def test_a_time_that_refutes_the_model_gets_no_shares():
    run, counted = on_h100(ran("naive"), 1.0)
    refuted = explain_given((run, counted))
    assert refuted.reasons
    assert "of the modelled time" not in str(refuted)
    assert "Each bar" not in explanation_html(refuted)
    assert explanation_figure(refuted).get_figheight() > 1
    seconds = sum(each.cycles for each in charges(counted, Gpu(is_present=True))) / HERTZ
    assert "By the model it takes" in str(explain_given(on_h100(ran("naive"), seconds)))
