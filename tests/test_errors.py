import nbformat
import pytest
from nbclient import NotebookClient

import gemmlab


def test_a_notebook_shows_the_users_line_and_the_message_alone():
    cell = nbformat.v4.new_code_cell("import gemmlab\ngemmlab.Gemm([[1, 2]], [[1, 2]])")
    notebook = nbformat.v4.new_notebook(cells=[cell])
    NotebookClient(notebook, allow_errors=True).execute()
    place, message = notebook.cells[0].outputs[0].traceback
    assert place == "line 2: gemmlab.Gemm([[1, 2]], [[1, 2]])"
    assert message.startswith("ConfigError: a has shape (1, 2) and b (1, 2)")


def test_a_result_in_place_of_a_variant_points_to_its_config(opencl):
    problem = gemmlab.Gemm.random(8, 8, 8)
    with pytest.raises(gemmlab.ConfigError, match=r"a Run is not a variant; pass its \.config"):
        gemmlab.run(problem, gemmlab.run(problem))
