from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import matplotlib
import numpy as np
import pytest
from matplotlib.colors import to_hex
from matplotlib.text import Text

import gemmlab
from gemmlab.ceilings import Ceilings
from gemmlab.tuning import trial_of
from gemmlab.views import charts
from gemmlab.views.figures import png_of
from gemmlab.views.theme import DARK
from tests.measured import AWKWARD, comparison, good_run, search, taking, wrong_run

ROOFS = Ceilings(gflops=100.0, gbps=10.0)


def roofline(trials, **options):
    return charts.roofline_chart(trials, {trial.device: ROOFS for trial in trials}, **options)


every_chart = pytest.mark.parametrize(
    "draw",
    [
        charts.timings_chart,
        charts.precision_chart,
        roofline,
        charts.local_size_chart,
        charts.progress_chart,
    ],
)


def words(figure):
    texts = [text.get_text() for text in figure.findobj(Text)]
    return " ".join(" ".join(texts).split())


def bars(figure, row):
    """The stage, start and length of each piece of a row's bar."""
    return [
        (piece.get_label(), piece[0].get_x(), piece[0].get_width())
        for piece in figure.axes[0].containers
        if piece[0].get_center()[1] == pytest.approx(row)
    ]


def line(figure, label):
    return next(each for each in figure.axes[0].lines if each.get_label() == label)


def test_a_bar_is_its_stages_end_to_end_and_as_long_as_the_median():
    trial = comparison().trials[1]
    pieces = bars(charts.timings_chart([trial]), 0)
    assert [stage for stage, _, _ in pieces] == list(trial.timing.stages)
    assert len(pieces) > 1
    assert pieces[1][1] == pytest.approx(pieces[0][2])
    assert sum(length for _, _, length in pieces) == pytest.approx(trial.seconds)


def test_whiskers_span_the_quartiles_and_numpy_is_a_line():
    figure = charts.timings_chart([taking(search().trials[0], 1, 2, 3, 4, 5)], numpy_seconds=2.5)
    assert tuple(figure.axes[0].lines[0].get_xdata()) == (2, 4)
    assert line(figure, "NumPy").get_xdata()[0] == 2.5


def test_failures_get_their_reason_and_no_bar_and_host_packing_is_marked():
    figure = charts.timings_chart([*comparison().trials, trial_of(wrong_run())])
    assert bars(figure, 3) == bars(figure, 4) == []
    assert "✕ compile error" in words(figure)
    assert "✕ wrong" in words(figure)
    marked = ["†" in label.get_text() for label in figure.axes[0].get_yticklabels()]
    assert marked == [False, False, True, False, False]
    packing = bars(figure, 2)[-1]
    assert packing[0] == "host packing"
    assert packing[2] == pytest.approx(comparison().trials[2].timing.host_pack)


def test_one_hopeless_time_does_not_flatten_the_rest():
    first = search().trials[0]
    figure = charts.timings_chart([taking(first, s) for s in (1, 2, 900)], numpy_seconds=50)
    assert figure.axes[0].get_xlim()[1] < 3
    assert "900.00 s" in words(figure)
    assert "NumPy, 50.00 s (off the scale)" in words(figure)


def test_labels_name_only_what_differs():
    trials = [replace(trial, is_default=False) for trial in search().trials]
    labels = [
        " ".join(t.get_text().split())
        for t in charts.timings_chart(trials).axes[0].get_yticklabels()
    ]
    assert labels == [f"naive, local {x}×{y}" for x, y in (t.config.local_size for t in trials)]


def test_each_precision_stands_at_its_time_and_error():
    trials = [trial_of(good_run("image_tile", name)) for name in ("fp32", "mixed", "fp16")]
    figure = charts.precision_chart([*trials, trial_of(wrong_run())])
    joined = figure.axes[0].lines[0].get_xydata().tolist()
    assert joined == [[trial.seconds, trial.check.relative_error] for trial in trials]
    assert "Left out: 1 failed trial" in words(figure)
    assert ("emulated" in words(figure)) == (trials[2].arithmetic == "emulated half")


def test_an_exact_result_stays_on_the_log_axis():
    trial = search().trials[0]
    exact = replace(trial, check=replace(trial.check, relative_error=0.0))
    axes = charts.precision_chart([exact]).axes[0]
    height = axes.lines[0].get_ydata()[0]
    assert height > axes.get_ylim()[0]
    assert axes.yaxis.get_major_formatter()(height) == "exact"


def test_a_point_stands_at_its_intensity_under_the_lower_roof():
    # 11,520 operations on 4,032 bytes: the copy roof is at 28.6 GFLOP/s there.
    figure = roofline([taking(search().trials[0], 1e-6)])
    assert line(figure, "naive").get_xydata()[0] == pytest.approx([11520 / 4032, 11.52])
    assert line(figure, "roof").get_xydata()[1].tolist() == [10.0, 100.0]
    assert "naive · 40%" in words(figure)


def test_native_half_is_held_against_its_own_roof():
    trial = replace(taking(search().trials[0], 1e-6), arithmetic="native half")
    figure = charts.roofline_chart([trial], {trial.device: Ceilings(10.0, 100.0, 23.04)})
    assert "naive · 50%" in words(figure)
    assert "half multiply-adds: 23.0 GFLOP/s" in words(figure)


def test_a_cell_of_the_heatmap_holds_its_fastest_correct_trial():
    def at(size, trial):
        return replace(trial, config=replace(trial.config, local_size=size))

    first = search().trials[0]
    wrong = taking(trial_of(wrong_run()), 1e-9)
    fast, failed = at((4, 8), taking(first, 1e-6)), at((16, 2), wrong)
    trials = [at((4, 8), taking(first, 2e-6)), fast, at((4, 8), wrong), failed]
    grid = charts.local_sizes(trials)
    assert (grid.xs, grid.ys, grid.cells) == ((4, 16), (2, 8), {(4, 8): fast, (16, 2): failed})
    texts = charts.local_size_chart(trials, best=fast).axes[0].texts
    assert {text.get_position(): text.get_text() for text in texts} == {(0, 1): "11.5", (1, 0): "✕"}


def test_a_wrong_result_never_lifts_the_best_so_far():
    first = search().trials[0]
    trials = [
        taking(first, 2e-6),
        taking(trial_of(wrong_run()), 1e-9),
        taking(first, 4e-6),
        taking(first, 1e-6),
    ]
    best = line(charts.progress_chart(trials), "best so far").get_ydata()
    assert best == pytest.approx([5.76, 5.76, 5.76, 11.52])


@every_chart
def test_dollars_stay_text_and_all_text_is_light_on_dark(draw):
    trials = [
        replace(t, device=replace(t.device, name=AWKWARD), config=replace(t.config, variant="$a^$"))
        for t in search().trials
    ]
    figure = draw(trials, dark=True)
    png_of(figure)  # as TeX, these would raise
    assert "$x^$" in words(figure)
    assert to_hex(figure.get_facecolor()) == DARK.paper
    shown = [text for text in figure.findobj(Text) if text.get_text() and text.get_visible()]
    assert "#000000" not in {to_hex(text.get_color()) for text in shown}


@every_chart
def test_nothing_only_failures_and_an_empty_problem_still_draw(draw, opencl):
    empty = gemmlab.run(gemmlab.Gemm(np.zeros((0, 4)), np.zeros((4, 4))), "naive", device=opencl)
    for trials in ([], comparison().trials[3:], [trial_of(empty)]):
        assert charts.svg_of(draw(trials)).startswith(b"<?xml")


def test_threads_draw_the_same_picture_and_leave_the_settings_alone():
    trials, settings = comparison().trials, dict(matplotlib.rcParams.copy())
    with ThreadPoolExecutor(3) as pool:
        pictures = set(pool.map(lambda _: png_of(roofline(trials)), range(3)))
    assert pictures == {png_of(roofline(trials))}
    assert dict(matplotlib.rcParams.copy()) == settings
