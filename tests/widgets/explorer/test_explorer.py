import re
import subprocess
import sys
import time

import numpy as np
import pytest
from matplotlib.text import Text

import gemmlab
from gemmlab.problems import PRECISIONS
from gemmlab.widgets.explorer.panel import Editor, ThemedPanel
from gemmlab.widgets.explorer.status import write_to_new_file
from gemmlab.widgets.grids import GridView
from tests.helpers import device_for
from tests.own.test_cuda import PLAIN as PLAIN_CUDA
from tests.own_kernels import NAIVE, changed
from tests.runtime.machines import without
from tests.traced_kernels import CONFLICTED
from tests.tuning.test_unsafe import SOURCE as LUCKY
from tests.widgets.explorer.driving import (
    control,
    first,
    html_of,
    open_page,
    press,
    send,
    show_tab,
    switch_to,
    type_source,
    widgets_of,
)

PATIENCE = 120
SMALL = gemmlab.Gemm.random(20, 24, 12)
OWN = """
__kernel void gemm(int M, int N, int K, __global const float *A, __global const float *B,
                   __global float *C) {
    int n = get_global_id(0), m = get_global_id(1);
    if (m >= M || n >= N) return;
    float sum = 0;
    for (int k = 0; k < K; k += STRIDE) sum += A[m * K + k] * B[k * N + n];
    C[m * N + n] = sum;
}
"""


def test_it_runs_the_users_arrays_and_can_be_driven_from_code(device):
    a, b = np.arange(6.0).reshape(2, 3), np.arange(12.0).reshape(3, 4)
    explorer = gemmlab.explore(gemmlab.Gemm(a, b), "naive", device=device, local_size="4x4")
    assert explorer.wait(PATIENCE) is explorer.run
    assert explorer.run.output.tolist() == (a @ b).tolist()
    explorer.set(precision="mixed")
    assert explorer.wait(PATIENCE).config == gemmlab.Config(
        "naive", device.backend, "mixed", (4, 4)
    )
    assert [trial.config.precision for trial in explorer.history] == ["fp32", "mixed"]
    assert any("naive: pass" in text.get_text() for text in explorer.figure().findobj(Text))

    control(explorer, "M").value = 5
    assert explorer.wait(PATIENCE).output.shape == (5, 4)
    control(explorer, "Data").value = "Your problem"
    assert explorer.wait(PATIENCE).output.tolist() == (a @ b).tolist()


@pytest.mark.parametrize(("before", "after"), [("Source", "Tiling"), ("Tiling", "Source")])
def test_a_tab_is_marked_once_its_page_has_replaced_the_other(opengl, before, after):
    explorer = gemmlab.explore(SMALL, "naive", device=opengl, tab=before)
    explorer.wait(PATIENCE)
    bar, *pages = next(x for x in widgets_of(explorer) if "gx-pages" in x._dom_classes).children
    sent = []  # the browser may paint after any of these
    bar.observe(lambda _: sent.append("marked"), "html")
    for page in pages:
        page.layout.observe(lambda to: sent.append("hidden" if to.new else "shown"), "display")
    show_tab(explorer, after)
    explorer.wait(PATIENCE)
    assert sent == ["hidden", "shown", "marked"]


def test_a_change_to_what_auto_chose_names_that_variant_and_defaults_undoes_it(opencl):
    explorer = gemmlab.explore(SMALL, "naive", device=opencl)
    control(explorer, "Problem").value = "reduce"
    chosen = explorer.wait(PATIENCE).config
    assert control(explorer, "Variant").value == "auto"
    variant = next(each for each in gemmlab.variants() if each.name == chosen.variant)
    first_axis = control(explorer, f"Local {variant.axes[0]}")
    assert first_axis.value == chosen.local_size[0]
    first_axis.value *= 2
    assert explorer.wait(PATIENCE).config.local_size[0] == 2 * chosen.local_size[0]
    assert control(explorer, "Variant").value == chosen.variant
    control(explorer, "Defaults").click()
    assert explorer.wait(PATIENCE).config == chosen
    control(explorer, "Problem").value = "gemm"
    assert explorer.wait(PATIENCE).problem is SMALL


@pytest.mark.parametrize("variant", gemmlab.variants(), ids=lambda variant: variant.name)
def test_every_variant_gets_a_control_for_all_that_it_declares(variant):
    explorer = gemmlab.explore(variant=variant, device="opencl:99")
    with pytest.raises(gemmlab.DeviceError, match="opencl:99"):
        explorer.wait(PATIENCE)
    assert all(control(explorer, f"Local {axis}").value >= 1 for axis in variant.axes)
    for name, parameter in variant.parameters.items():
        shown = control(explorer, name)
        assert parameter.most or [*shown.options] == [*map(str, parameter.choices)]
        assert str(shown.value) in shown.options or 1 <= shown.value <= parameter.most
    assert "cannot be drawn" not in html_of(explorer)


def test_an_own_kernel_has_its_macros_as_controls_and_its_source_to_edit(opencl):
    mine = gemmlab.custom(OWN, defines={"STRIDE": [1, 2]})
    explorer = gemmlab.explore(SMALL, mine, params={"STRIDE": 2}, tab="source")
    assert not explorer.wait(PATIENCE).check.ok
    type_source(explorer, OWN.replace("k += STRIDE", "k += STRIDE / 2"))
    control(explorer, "Run my edit").click()
    assert explorer.wait(PATIENCE).check.ok
    type_source(explorer, "void gemm() {}")
    control(explorer, "Run my edit").click()
    with pytest.raises(gemmlab.GemmlabError, match="kernel"):
        explorer.wait(PATIENCE)
    control(explorer, "Reset").click()
    assert explorer.wait(PATIENCE).config.variant == mine.name


def test_typing_that_arrives_late_stays_with_its_own_file(opencl, opengl):
    explorer = gemmlab.explore(SMALL, "naive", device=opencl, tab="Source")
    explorer.wait(PATIENCE)
    switch_to(explorer, "Edit")
    editor = first(explorer, Editor)
    file = editor.content["file"]
    explorer.set(device=opengl)
    explorer.wait(PATIENCE)
    send(editor, file=file, text="// late", run=False)
    assert "void main" in editor.content["text"]
    explorer.set(device=opencl)
    explorer.wait(PATIENCE)
    assert editor.content["text"] == "// late"


def test_versions_have_their_counts_and_changes_and_one_can_go_back(opengl, tmp_path, monkeypatch):
    source = CONFLICTED["opengl"]
    kernel = gemmlab.custom(source, backend="opengl", local_size=(32, 4), name="mine")
    explorer = gemmlab.explore(gemmlab.Gemm.random(8, 32, 32), kernel, tab="Source")
    original = explorer.wait(PATIENCE)
    type_source(explorer, source.replace("b[32][32]", "b[32][33]"))
    control(explorer, "Run my edit").click()
    second = explorer.wait(PATIENCE)
    switch_to(explorer, "Versions")
    while "tracing…" in html_of(open_page(explorer)):
        explorer.wait(PATIENCE)
    page = html_of(open_page(explorer))
    assert re.findall(r"<b>(run \d)</b>", page) == ["run 2", "run 1"]
    assert re.search(r'gx-added">\+.*b\[32\]\[33\]', page)
    counts = gemmlab.trace(original.problem, kernel).counts
    clashing = counts["local_load_wavefronts"] + counts["local_store_wavefronts"]
    padded, plain = (int(n.replace(",", "")) for n in re.findall(r'"wavefronts".*?>(.*?)<', page))
    assert padded < plain == clashing

    monkeypatch.chdir(tmp_path)
    send(first(explorer, ThemedPanel), action="report", value="")
    while "Writing" in html_of(explorer):
        time.sleep(0.01)
    legend = f"{second.config.variant} is the text of run 2."
    assert legend in (tmp_path / "gemmlab-report.html").read_text("utf-8")
    press(explorer, "keep")
    while "Writing" in (told := html_of(explorer)):
        time.sleep(0.01)
    assert "gemmlab-versions.jsonl" in told
    study = gemmlab.load_study("gemmlab-versions.jsonl")
    assert [trial.version for trial in study.trials] == [1, 2]
    assert study.best.source_hash == second.source_hash
    press(explorer, "back", 1)
    assert explorer.wait(PATIENCE).source == original.source
    assert "Run 3: <b>mine</b>" in html_of(explorer)


def test_cold_and_warm_runs_are_kept_apart(opencl):
    explorer = gemmlab.explore(SMALL, "naive", device=opencl, cache="cold", tab="History")
    assert explorer.wait(PATIENCE).timing.cache == "cold"
    assert "cache=&#39;cold&#39;" in html_of(explorer)
    control(explorer, "Cache").value = "warm"
    assert explorer.wait(PATIENCE).timing.cache == "warm"
    assert html_of(open_page(explorer)).count("baseline    </td>") == 2


def test_a_cuda_kernel_is_edited_and_told_in_cuda_s_words():
    cuda = device_for("cuda")
    explorer = gemmlab.explore(SMALL, gemmlab.custom(PLAIN_CUDA), device=cuda)
    assert explorer.wait(PATIENCE).check.status == "pass"
    assert (", emulated" in html_of(explorer)) == cuda.is_emulation
    assert (" emulated" in repr(explorer)) == cuda.is_emulation
    assert "Threads per block" in [text.get_text() for text in explorer.figure().findobj(Text)]
    assert "Threads per block" in [
        fact["label"] for fact in first(explorer, GridView).scene["facts"]
    ]
    show_tab(explorer, "Timings")
    explorer.wait(PATIENCE)
    switch_to(explorer, "Roofline")
    explorer.wait(PATIENCE)
    assert 'alt="Roofline' in html_of(open_page(explorer))
    show_tab(explorer, "Source")
    explorer.wait(PATIENCE)
    switch_to(explorer, "Assembly")
    explorer.wait(PATIENCE)
    assert "st.global" in html_of(open_page(explorer))
    type_source(explorer, PLAIN_CUDA.replace("k < K", "k < K - 1"))
    control(explorer, "Run my edit").click()
    assert not explorer.wait(PATIENCE).check.ok


def run_all_precisions(explorer):
    for button in ("Precision", "Run all precisions", "Time"):
        explorer.wait(PATIENCE)
        control(open_page(explorer), button).click()
    explorer.wait(PATIENCE)


def test_the_precision_chart_can_run_what_it_lacks(opencl):
    explorer = gemmlab.explore(SMALL, "naive", device=opencl, tab="Timings")
    run_all_precisions(explorer)
    assert {t.config.precision for t in explorer.studies[0].trials} == set(PRECISIONS)
    for chart, title in (("Precision", "Error against time"), ("Roofline", "Roofline")):
        switch_to(explorer, chart)
        explorer.wait(PATIENCE)
        assert f'alt="{title}' in html_of(explorer)


def test_timings_show_a_newer_comparison_in_place_of_an_older_run(opengl):
    explorer = gemmlab.explore(SMALL, "naive", device=opengl, tab="Timings")
    run_all_precisions(explorer)
    assert str(explorer.studies[0].trials[0].timing) in html_of(open_page(explorer))
    explorer.set()
    assert str(explorer.wait(PATIENCE).timing) in html_of(open_page(explorer))


def test_an_edit_that_cannot_be_parsed_is_there_to_mend_after_another_variant(opencl):
    kernel = gemmlab.custom(OWN.replace("STRIDE", "1"))
    explorer = gemmlab.explore(SMALL, kernel, device=opencl, tab="Source")
    explorer.wait(PATIENCE)
    type_source(explorer, broken := OWN.replace("}", ""))
    control(explorer, "Run my edit").click()
    explorer.set(variant="naive")
    explorer.wait(PATIENCE)
    explorer.set(variant=kernel)
    with pytest.raises(gemmlab.GemmlabError):
        explorer.wait(PATIENCE)
    assert first(explorer, Editor).content["text"] == broken
    control(explorer, "Reset").click()
    assert explorer.wait(PATIENCE).ok


def test_the_run_is_explained_against_the_pinned_one(opengl):
    problem = gemmlab.Gemm.random(32, 32, 32)
    explorer = gemmlab.explore(problem, "naive", device=opengl, local_size=(32, 4), tab="Explain")
    explorer.wait(PATIENCE)
    assert "Run 1 alone" in html_of(explorer)
    press(explorer, "pin", 1)
    explorer.set(variant="coalesced", local_size=(32, 4))
    explorer.wait(PATIENCE)
    page = html_of(open_page(explorer))
    for words in ("Run 2 against run 1", "naive.comp", "sectors"):
        assert words in page


def test_an_explanation_names_an_edit_as_its_card_does(opengl):
    explorer = gemmlab.explore(SMALL, gemmlab.custom(NAIVE["opengl"]), tab="source")
    explorer.wait(PATIENCE)
    press(explorer, "pin", 1)
    type_source(explorer, changed(NAIVE["opengl"], ("k < K", "K > k")))
    control(explorer, "Run my edit").click()
    explorer.wait(PATIENCE)
    show_tab(explorer, "Explain")
    explorer.wait(PATIENCE)
    page = html_of(open_page(explorer))
    assert "edited in run 2" in page
    assert not re.search(r"custom-[0-9a-f]{8}", page)


def test_a_wrong_run_gets_no_explanation(opengl):
    short = gemmlab.custom(changed(NAIVE["opengl"], ("k < K", "k < K - 1")))
    explorer = gemmlab.explore(SMALL, short, device=opengl, tab="Explain")
    assert not explorer.wait(PATIENCE).check.ok
    assert "its speed says nothing. See the card above" in html_of(explorer)


def test_the_data_menu_follows_the_operation(opengl):
    explorer = gemmlab.explore(gemmlab.Reduce(np.ones(50)), "serial", device=opengl)
    control(explorer, "Operation").value = "max"
    assert control(explorer, "Data").options["Your problem"] == "Your problem: max of 50"
    explorer.wait(PATIENCE)


def test_no_error_map_outlasts_a_compile_error(opengl):
    explorer = gemmlab.explore(SMALL, "naive", device=opengl, tab="Source")
    explorer.wait(PATIENCE)
    type_source(explorer, "nonsense")
    show_tab(explorer, "Errors")
    explorer.wait(PATIENCE)
    control(explorer, "Run my edit").click()
    with pytest.raises(gemmlab.CompileError):
        explorer.wait(PATIENCE)
    assert "once a run of these settings has finished" in html_of(open_page(explorer))


def test_a_trial_of_an_old_search_is_loaded_on_the_present_problem(opengl):
    explorer = gemmlab.explore(SMALL, "naive", device=opengl, tab="Tune")
    explorer.wait(PATIENCE)
    control(explorer, "Trials").value = 5
    control(explorer, "Start").click()
    explorer.wait(PATIENCE)
    control(explorer, "M").value = 7
    explorer.wait(PATIENCE)
    assert "These trials ran on 20×24×12" in html_of(explorer)
    best = explorer.studies[0].best
    press(open_page(explorer), "load", best.number)
    run = explorer.wait(PATIENCE)
    assert (run.problem.m, run.config) == (7, best.config)


def test_waiting_reports_a_time_out_and_a_cancel(opencl):
    endless = gemmlab.custom(OWN.replace("STRIDE)", "1) for (volatile int on = 1; on;)"))
    explorer = gemmlab.explore(SMALL, endless)
    with pytest.raises(gemmlab.DeviceError, match="still busy"):
        explorer.wait(0.05)
    explorer.cancel()
    with pytest.raises(gemmlab.DeviceError, match="cancelled"):
        explorer.wait(PATIENCE)
    assert explorer.run is None


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"problem": np.ones((2, 2))}, "wrap arrays"),
        ({"variant": "naiv"}, "did you mean 'naive'"),
        ({"problem": SMALL, "variant": "tree"}, "tree is a reduce kernel"),
        ({"precision": "fp64"}, "no precision 'fp64'"),
        ({"device": "metal"}, "no device 'metal'"),
        ({"local_size": (8, 8)}, "name a variant"),
        ({"variant": "naive", "local_size": 8}, "launch axes"),
        ({"variant": "naive", "params": {"rows": 4}}, "no parameter 'rows'"),
        ({"cache": "hot"}, "'warm' or 'cold'"),
        ({"timeout": 0}, "positive number"),
        ({"tab": "tiles"}, "no tab 'tiles'"),
    ],
)
def test_arguments_that_no_control_could_show_are_refused_at_once(arguments, message):
    with pytest.raises(gemmlab.ConfigError, match=message):
        gemmlab.explore(**arguments)


def test_a_report_that_fails_leaves_no_file(tmp_path):
    with pytest.raises(ZeroDivisionError):
        write_to_new_file(tmp_path / "report.html", lambda _: 1 / 0)
    assert list(tmp_path.iterdir()) == []


def in_a_process_without(backends, code):
    script = f"import gemmlab\nproblem = gemmlab.Gemm.random(20, 24, 12)\n{code}"
    done = subprocess.run(
        [sys.executable, "-c", script], env=without(*backends), capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def test_with_no_device_it_says_so_and_still_draws():
    printed = in_a_process_without(
        ("opencl", "opengl", "vulkan"),
        "content, _ = gemmlab.explore(problem)._repr_mimebundle_()\n"
        "print(content['text/plain'], 'image/png' in content)",
    )
    assert printed == "<Explorer: 20×24×12: no device> True\n"


def test_a_missing_api_offers_the_other_and_a_script_may_end_in_the_middle_of_a_run(opencl):
    printed = in_a_process_without(
        ("opengl",),
        "explorer = gemmlab.explore(problem, 'naive', device='opengl')\n"
        "from contextlib import suppress\n"
        "from tests.widgets.explorer.driving import press\n"
        "with suppress(gemmlab.DeviceError): explorer.wait()\n"
        "press(explorer, 'remedy')\n"
        "print(explorer.wait().device.id)\n"
        "explorer.set(gemmlab.Gemm.random(900, 900, 900))",
    )
    assert printed == f"{opencl.id}\n"


def test_two_arrays_in_place_of_a_problem_are_refused():
    a, b = gemmlab.Gemm.random(2, 2, 2).operands.values()
    with pytest.raises(gemmlab.ConfigError, match=r"wrap arrays in gemmlab\.Gemm\(a, b\)"):
        gemmlab.explore(a, b)


@pytest.mark.parametrize(("tab", "settings"), [("Compare", "precisions"), ("Tune", 2)])
def test_a_search_in_which_nothing_is_right_is_drawn(opengl, tab, settings):
    short = gemmlab.custom(changed(NAIVE["opengl"], ("k < K", "k < K - 1")))
    explorer = gemmlab.explore(SMALL, short, device=opengl, tab=tab)
    explorer.wait(PATIENCE)
    control(open_page(explorer), "Trials" if tab == "Tune" else "Across").value = settings
    control(open_page(explorer), "Start").click()
    explorer.wait(PATIENCE)
    assert explorer.studies[0].best is None
    assert "cannot be drawn" not in html_of(open_page(explorer))


def test_a_search_that_only_luck_made_right_is_not_called_wrong(opencl):
    lucky = gemmlab.custom(LUCKY, defines={"SPARE": 1})
    explorer = gemmlab.explore(gemmlab.Gemm.random(8, 8, 9), lucky, device=opencl, tab="Tune")
    explorer.wait(PATIENCE)
    control(open_page(explorer), "Trials").value = 1
    control(explorer, "Start").click()
    explorer.wait(PATIENCE)
    assert [trial.ok and trial.is_unsafe for trial in explorer.studies[0].trials] == [True]
    assert "No trial was both right and safe." in html_of(open_page(explorer))
