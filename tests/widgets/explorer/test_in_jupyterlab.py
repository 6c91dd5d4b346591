"""One explorer after another in real JupyterLab. They share a kernel, which is slow to start."""

import base64
import re

import pytest
from playwright.sync_api import expect

from tests.helpers import device_for
from tests.jupyter import LAPTOP, lab, open_notebook  # noqa: F401
from tests.traced_kernels import CONFLICTED

SMALL = "gemmlab.Gemm.random(20, 24, 12)"
_CELLS = ".gemmlab-chart:first-child button:visible"
_NOTHING_IS_CUT = """(explorer) => {
    const shown = (kind) => [...explorer.querySelectorAll(kind)].filter((e) => e.offsetParent);
    const box = (each) => each.getBoundingClientRect(), edge = box(explorer).right + 1;
    const touches = (tick, next = tick.nextElementSibling) =>
        next?.className === tick.className && box(tick).right > box(next).left;
    return shown("button, select, canvas").every((e) => box(e).right <= edge)
        && !shown(".gemmlab-column-tick").some((tick) => touches(tick));
}"""


class Shown:
    """An explorer as its user meets it."""

    def __init__(self, notebook, arguments="", name="explorer", area=None):
        self.notebook = notebook
        self.area = area or notebook.run(f"{name} = gemmlab.explore({arguments}); {name}")
        self.status = self.area.locator(".gx-status")

    def field(self, label):
        return self.area.get_by_label(label, exact=True)

    def enter(self, label, text):
        self.field(label).fill(text)
        self.field(label).press("Enter")

    def press(self, name, within=None):
        (within or self.area).get_by_role("button", name=name, exact=True).click()

    def step(self, tooltip):
        self.area.get_by_title(tooltip, exact=True).click()

    def open(self, tab):
        """The tab's page. The last one stays on show until Python has marked the tab."""
        button = self.area.get_by_role("tab", name=tab)
        button.click()
        expect(button).to_have_attribute("aria-selected", "true")
        return self.area.locator(".gx-page:visible")

    def says(self, badge, text=""):
        """Both at once: while a run is under way, the last one's figures are still on show."""
        pattern = re.compile(rf"^\W*{badge}\b.*{re.escape(text)}", re.DOTALL)
        expect(self.status).to_contain_text(pattern)


@pytest.fixture(scope="module")
def shared_notebook(browser, lab):  # noqa: F811
    with open_notebook(browser, lab) as opened:
        yield opened


@pytest.fixture
def notebook(shared_notebook):
    yield shared_notebook
    errors, shared_notebook.console_errors = shared_notebook.console_errors, []
    shared_notebook.command("notebook:clear-all-cell-outputs")
    assert errors == []


def test_each_move_of_a_control_gives_a_checked_run_on_each_api(notebook):
    shown = Shown(notebook, f"{SMALL}, 'naive', local_size=(4, 4)")
    for backend, api in (("opencl", "OpenCL"), ("opengl", "OpenGL")):
        device = device_for(backend)
        shown.field("Device").select_option(f"{device.id} · {device.name}")
        shown.says("pass", api)
        for move, size in (("Increase", "8×4"), ("Decrease", "4×4")):
            shown.step(f"{move} Local m")
            shown.says("pass", f"local {size}")
        assert notebook.evaluate("explorer.run.device.id") == device.id
    for _ in range(4):
        shown.step("Increase K")
    expect(shown.field("K")).to_have_value("128")
    assert notebook.evaluate("explorer.wait().problem.k") == 128
    shown.says("pass")

    shown.press("Copy as Python")
    expect(shown.area.locator(".gx-notice")).to_contain_text("Gemm.random(20, 24, 128)")
    notebook.run(notebook.page.evaluate("navigator.clipboard.readText()"))
    assert notebook.evaluate("run.config == explorer.run.config")


def test_an_update_leaves_what_is_being_typed_and_a_bad_number_is_taken_back(notebook, opencl):
    shown = Shown(notebook, f"{SMALL}, 'naive', device='opencl'")
    shown.says("pass")
    shown.field("N").fill("7")
    notebook.evaluate("explorer.set(gemmlab.Gemm.random(9, 24, 12))")
    expect(shown.field("M")).to_have_value("9")
    expect(shown.field("N")).to_be_focused()
    expect(shown.field("N")).to_have_value("7")
    shown.field("N").press("Enter")
    expect(shown.field("Data")).to_have_value("Random, any shape")
    shown.enter("K", "")
    expect(shown.field("K")).to_have_value("12")
    assert notebook.evaluate("str(explorer.wait().problem)") == "GEMM 9×7×12"


def test_two_explorers_keep_apart_and_an_invalid_size_is_mended_with_a_click(notebook, opengl):
    first = Shown(notebook, f"{SMALL}, 'naive', device='opengl', local_size=(32, 32)", "first")
    second = Shown(notebook, "gemmlab.Reduce.random((4, 50)), 'serial'", "second")
    first.enter("Local m", "64")
    first.says("refused", "2048 work-items")
    second.enter("Axis", "1")
    expect(second.status).to_have_attribute("data-runs", "2")
    first.press("Use 32×32")
    first.says("pass", "local 32×32")
    expect(first.field("Local m")).to_have_value("32")
    second.says("pass", "GB/s")
    assert notebook.evaluate("(first.run.output.shape, second.run.output.shape)") == (
        (20, 24),
        (4,),
    )


def test_every_tab_draws_and_fits_the_screen_and_a_saved_notebook_keeps_a_picture(notebook, opencl):
    shown = Shown(notebook, f"{SMALL}, 'naive', device='opencl', local_size=(4, 4)")
    shown.field("Precision").press("m")  # to JupyterLab, "turn this cell into Markdown"
    shown.says("pass", "mixed")
    for tab, part in {
        "Tiling": "[data-panel=C] canvas",
        "Trace": ".gemmlab-verdict",
        "Layout": "[data-panel=packed] canvas",
        "Errors": "[data-panel=errors] canvas",
        "Source": "pre:has-text('void naive')",
        "Timings": "img[alt^='Time on the device']",
    }.items():
        expect(shown.open(tab).locator(part).first).to_be_visible()
        assert shown.area.locator(".gx-explorer").evaluate("e => e.scrollWidth <= e.clientWidth")
    chart = shown.area.locator(".gemmlab-chart img")
    light = chart.get_attribute("src")
    notebook.set_theme("dark")
    expect(chart).not_to_have_attribute("src", light)
    notebook.page.set_viewport_size({"width": 600, "height": 800})
    expect(chart).to_have_css("content", re.compile("^url"))  # the narrow layout, not a shrunk one
    notebook.page.set_viewport_size(LAPTOP)

    history = shown.open("History")
    shown.press("Pin run 2", history)
    shown.press("Load run 1", history)
    expect(shown.status.locator("[title^='Run 2:']")).to_contain_text("run 2")
    expect(shown.field("Precision")).to_have_value("fp32")
    _, output = [each for cell in notebook.save().cells for each in cell.outputs]
    assert base64.b64decode(output.data["image/png"]).startswith(b"\x89PNG")


def test_an_edit_can_be_wrong_broken_endless_cancelled_and_reset(notebook, opencl):
    shown = Shown(notebook, f"{SMALL}, 'naive', device='opencl', local_size=(4, 4), tab='Source'")
    shown.press("Edit")
    editor = shown.field("Kernel source")
    original = editor.input_value()

    def run_with(new):
        editor.fill(original.replace("k < K;", new))
        editor.press("Control+Enter")

    run_with("k < K - 1; /* </pre><b id=bold> */")
    shown.says("fail", "cells are wrong")
    shown.press("Diff")
    expect(shown.area.locator(".gx-added")).to_contain_text("K - 1; /* </pre><b id=bold> */")
    shown.press("Edit")
    run_with("k < depth;")
    line = original[: original.index("k < K;")].count("\n") + 1
    shown.says("compile error", f"naive.cl:{line}")

    endless = original.replace("real sum =", "volatile int on = 1; while (on) {} real sum =")
    editor.fill(endless)
    shown.press("Run my edit")
    shown.says("running", "for 2 s")
    shown.press("Cancel", shown.status)
    shown.says("cancelled")
    shown.press("Reset")
    shown.says("pass", "naive, local")
    expect(editor).to_have_value(original)
    shown.press("Restore my edit")
    expect(editor).to_have_value(endless)


def test_the_editor_keeps_its_keys_and_its_text(notebook, opencl, opengl):
    shown = Shown(notebook, f"{SMALL}, 'naive', device='opencl', local_size=(4, 4), tab='Source'")
    shown.says("pass")
    shown.press("Edit")
    editor, keyboard = shown.field("Kernel source"), notebook.page.keyboard
    original, cells = editor.input_value(), notebook.page.locator(".cm-content").all_inner_texts()
    editor.press("Control+Home")
    keyboard.press("Tab")
    expect(editor).to_have_value(f"    {original}")
    shown.says("not run", "changes that have not been run")
    for _ in range(3):
        keyboard.press("Control+z")
    expect(editor).to_have_value(original)
    shown.says("pass")
    assert notebook.page.locator(".cm-content").all_inner_texts() == cells
    keyboard.press("Control+Shift+z")
    expect(editor).to_have_value(f"    {original}")
    keyboard.press("Shift+Tab")
    keyboard.type("/**/")

    shown.field("Device").select_option(f"{opengl.id} · {opengl.name}")
    shown.says("pass", "OpenGL")
    expect(editor).to_have_value(re.compile("void main"))
    shown.field("Device").select_option(f"{opencl.id} · {opencl.name}")
    shown.says("not run", "OpenCL")
    expect(editor).to_have_value(f"/**/{original}")


def typed_explorer(notebook, arguments):
    """Typed key by key, so that the page has an undo history that the editor must not reach."""
    code = f"explorer = gemmlab.explore({arguments}); explorer"
    cell = notebook.page.locator(".jp-CodeCell").nth(
        notebook.page.locator(".jp-CodeCell").count() - 1
    )
    cell.locator(".cm-content").click()
    notebook.page.keyboard.type(code)
    notebook.page.keyboard.press("Alt+Enter")
    return (
        Shown(notebook, area=cell.locator(".jp-Cell-outputArea")),
        cell.locator(".cm-content"),
        code,
    )


def test_undo_stays_in_the_editor_and_an_edit_outlasts_its_cell(notebook, opencl):
    shown, cell, code = typed_explorer(notebook, f"{SMALL}, 'naive', device='opencl', tab='Source'")
    keyboard, editor = notebook.page.keyboard, shown.field("Kernel source")
    shown.says("pass")
    shown.enter("Local m", "2")
    shown.says("pass", "local 2×")
    shown.press("Edit")
    original = editor.input_value()
    editor.press("Control+Home")
    keyboard.type("/*one*/ /*two*/")
    shown.press("Diff")
    expect(shown.area.locator(".gx-added")).to_contain_text("two")
    keyboard.press("Control+z")
    keyboard.press("Control+Enter")
    shown.says("pass", "naive (edited in run 3)")
    shown.press("Edit")
    expect(editor).to_have_value(f"/*one*/ /*two*/{original}")
    shown.press("Reset")
    expect(editor).to_have_value(original)
    for expected in ("/*one*/ /*two*/", *[None] * 20, ""):
        editor.press("Control+z")
        if expected is not None:
            expect(editor).to_have_value(expected + original)
    shown.field("Local m").press("Control+z")
    expect(shown.field("Local m")).to_have_value("2")
    expect(cell).to_have_text(code)

    editor.fill(f"/*run*/{original}")
    editor.press("Control+Enter")
    shown.says("pass", "edited in run 5")
    editor.fill(f"/*draft*/{original}")
    shown.says("not run")
    cell.press("Control+Enter")
    expect(shown.area.locator(".gx-notice")).to_contain_text("your edit from before")
    shown.says("not run", "Run 6: naive (edited in run 5)")
    shown.press("Edit")
    expect(editor).to_have_value(f"/*draft*/{original}")


def test_a_control_that_moves_while_a_cell_runs_does_not_stand_over_a_pass(notebook, lab, opencl):  # noqa: F811
    shown = Shown(notebook, f"{SMALL}, 'naive', device='opencl', local_size=(4, 4)")
    shown.says("pass")
    # As in a kernel with no subshells, in which any running cell holds up the widgets' messages.
    notebook.run(
        "import ipywidgets, pathlib, time\n"
        "def hold(_):\n"
        "    while not pathlib.Path('go').exists(): time.sleep(0.05)\n"
        "busy = ipywidgets.Button(description='Hold'); busy.on_click(hold); busy"
    ).get_by_role("button").click()
    shown.enter("Local m", "8")
    expect(shown.area.get_by_role("alert")).to_contain_text("Waiting for Python")
    expect(shown.area.locator(".gx-figures")).to_have_css("opacity", "0.5")
    (lab.folder / "go").touch()
    shown.says("pass", "local 8×4")
    expect(shown.area.get_by_role("alert")).to_have_count(0)


def test_nothing_is_cut_off_in_a_narrow_window_and_a_wide_one_is_used(notebook, opengl):
    shown = Shown(notebook, "gemmlab.Gemm.random(70, 70, 43), 'naive', device='opengl'")
    page, explorer = notebook.page, shown.area.locator(".gx-explorer")
    try:
        for width in (1900, 760, 520):
            page.set_viewport_size({"width": width, "height": 800})
            for tab in ("Trace", "Tiling"):
                expect(shown.open(tab).locator("[data-panel=A] canvas")).to_be_visible()
                page.wait_for_function(_NOTHING_IS_CUT, arg=explorer.element_handle())
            if width == 1900:
                expect(shown.area.locator(".gemmlab-stack:visible")).to_have_count(3)
        panel = shown.area.locator("[data-panel=A] canvas:visible")
        expect(panel).to_have_attribute("data-columns", "43")
        expect(shown.open("History").get_by_role("button", name="Pin run 1")).to_be_visible()
        assert explorer.evaluate(_NOTHING_IS_CUT)
        # The chart is laid out anew for a narrow page, and not shrunk.
        expect(shown.open("Timings").locator(".gemmlab-chart .narrow i").first).to_be_visible()
    finally:
        page.set_viewport_size(LAPTOP)


def test_a_bank_conflict_is_seen_in_the_trace_and_mended_in_the_editor(notebook, opengl):
    source = CONFLICTED["opengl"]
    kernel = f"gemmlab.custom({source!r}, backend='opengl', local_size=(32, 4))"
    shown = Shown(notebook, f"gemmlab.Gemm.random(16, 32, 256), {kernel}, tab='Trace'")
    verdict = shown.area.locator(".gemmlab-verdict")
    expect(verdict).to_contain_text("32-way bank conflict")
    expect(shown.area.locator(".gemmlab-cure")).to_contain_text("b[32][33]")
    # The window on A follows the step, which takes a trip to Python.
    shown.area.get_by_role("slider", name="Step").fill("14")
    expect(shown.area.locator("[data-panel=A] canvas:visible")).to_have_attribute(
        "data-box", re.compile("^0,224,")
    )
    shown.open("Source")
    shown.press("Edit")

    def run_with(text):
        shown.open("Source")
        shown.field("Kernel source").fill(text)
        shown.press("Run my edit")
        return shown.open("Trace")

    run_with(source.replace("b[32][32]", "b[32][33]"))
    expect(verdict).to_contain_text("no bank conflict")
    page = run_with(source.replace("barrier(); //", "//"))
    expect(page.locator(".gemmlab-fault").first).to_contain_text("race")
    expect(shown.status.locator(".gx-hints")).to_contain_text("barrier")
    expect(shown.open("Tiling").locator(".gemmlab-facts-title")).to_have_text("Traced")


def long_search(notebook):
    """Each of its 500 trials compiles, so it is still running when a test comes to stop it."""
    shown = Shown(notebook, f"{SMALL}, 'register_tile', device='opengl', local_size=(4, 4)")
    page = shown.open("Tune")
    shown.enter("Trials", "500")
    shown.press("Start", page)
    return shown, page


def test_a_search_shows_its_trials_and_keeps_them_for_a_click_and_a_report(notebook, lab, opengl):  # noqa: F811
    shown, page = long_search(notebook)
    cells = page.locator(f"{_CELLS}:not([aria-label*='local 4×4'])")
    expect(cells.first).to_be_visible()
    shown.press("Cancel", page)
    expect(page.locator(".gx-progress")).to_contain_text("cancelled")
    expect(page.locator("img[alt^='Best so far']")).to_be_visible()
    size = re.search(r"local (\d+×\d+)", cells.first.get_attribute("aria-label"))[1]
    cells.first.click()
    shown.says("pass", f"local {size},")
    assert notebook.evaluate("len(explorer.studies[0].trials)") >= 2

    taken = lab.folder / "gemmlab-report.html"
    taken.write_text("mine")
    shown.press("Report")
    expect(shown.area.locator(".gx-notice")).to_contain_text("gemmlab-report-2.html")
    assert taken.read_text() == "mine"
    assert size in (lab.folder / "gemmlab-report-2.html").read_text("utf-8")


def test_a_search_ends_when_its_explorer_leaves_the_page(notebook, opengl):
    _, page = long_search(notebook)
    expect(page.locator(_CELLS).first).to_be_visible()
    notebook.command("notebook:clear-all-cell-outputs")
    notebook.run("explorer.wait();")
    assert notebook.evaluate("[study.finished for study in explorer.studies]") == [False]
