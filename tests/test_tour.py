"""One short walk through every layer, and so through every dependency, for `.ci/lowest`."""

import json
import subprocess
import sys

import nbformat
import numpy as np
from IPython.core.formatters import DisplayFormatter
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

import gemmlab
from gemmlab import course
from gemmlab.reporting import report_notebook
from tests.own_kernels import NAIVE, changed, line_of

A, B = np.arange(12.0 * 9).reshape(12, 9), np.arange(9.0 * 20).reshape(9, 20)
PROBLEM = gemmlab.Gemm(A, B)


def test_a_run_is_right_on_each_api(any_device):
    run = gemmlab.run(PROBLEM, "image_tile", device=any_device)
    assert (run.check.status, run.output.tolist()) == ("pass", (A @ B).tolist())


def test_a_faulty_kernel_is_traced_diagnosed_and_drawn(device):
    source = changed(NAIVE[device.backend], ("k < K", "k <= K"))
    mine = gemmlab.custom(f"// Très simple.\n{source}".encode("cp1252"))
    findings = gemmlab.trace(PROBLEM, mine, device=device).findings
    assert {finding.line for finding in findings} == {line_of(source, "k <= K") + 1}
    run = gemmlab.run(PROBLEM, mine, device=device)
    shown, _ = DisplayFormatter().format(run)
    assert run.hints[0].words in shown["text/plain"]
    assert "data:image/png" in shown["text/html"]


def test_a_kernel_is_adopted_and_exported(opengl, tmp_path):
    found = gemmlab.adopt(NAIVE["opengl"], PROBLEM, device=opengl)
    folder = gemmlab.run(PROBLEM, found).export(tmp_path)
    subprocess.run([sys.executable, folder / "run.py"], check=True, timeout=300)


def test_an_exercise_is_graded(opencl):
    assert course.grade("dot", course.solution("dot")).status == "passed"


def test_a_search_is_saved_read_and_reported(opengl, tmp_path):
    path = tmp_path / "study.jsonl"
    study = gemmlab.tune(PROBLEM, "naive", device=opengl, trials=12, path=path)
    assert gemmlab.load_study(path).trials == study.trials
    assert study.finding in repr(study)
    page = gemmlab.report(path, tmp_path / "report.html").read_text("utf-8")
    assert "Tuning naive" in page
    assert "data:image/" in page


def test_the_command_line_helps_and_runs(opengl):
    def output(line):
        return subprocess.check_output([sys.executable, "-m", "gemmlab", *line.split()], text=True)

    assert "--local-size" in output("tune --help")
    assert json.loads(output("run 8 -d opengl --json"))["check"]["status"] == "pass"


def test_a_notebook_with_widgets_and_formulas_is_exported(opengl, tmp_path):
    cells = [
        new_markdown_cell("# Lanes\n$j \\bmod 4$\n\n| a |\n|---|\n| b |"),
        new_code_cell("%load_ext gemmlab\nimport gemmlab\nsmall = gemmlab.Gemm.random(8, 8, 8)"),
        new_code_cell(f"%%kernel mine, problem=small\n{NAIVE['opengl']}"),
        new_code_cell("gemmlab.explore(small, 'naive', device='opengl')"),
    ]
    nbformat.write(new_notebook(cells=cells), tmp_path / "lesson.ipynb")
    page = report_notebook(tmp_path / "lesson.ipynb").read_text("utf-8")
    for kept in ("<title>Lanes", r'alt="j \bmod 4"', "<td>b</td>", "this is an explorer"):
        assert kept in page
