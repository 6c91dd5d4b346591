"""Running a notebook, and exporting it through nbconvert as one offline page."""

import re
import warnings
from pathlib import Path
from typing import Any

import jinja2
import nbformat
from jupyter_client.kernelspec import KernelSpecManager
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError, DeadKernelError
from nbconvert import HTMLExporter
from nbconvert.filters.markdown_mistune import InvalidNotebook

from gemmlab.errors import ConfigError, GemmlabError
from gemmlab.reporting.markup import Typesetter, latex_output
from gemmlab.reporting.output import OFFLINE_POLICY, html_path, optional_text, write_page
from gemmlab.reporting.stills import freeze_widgets
from gemmlab.tuning.files import PathLike, as_path
from gemmlab.views.embedding import page_assets

_TEMPLATE = Path(__file__).with_name("templates") / "notebook.html.j2"
# Run in the notebook's own process before its first cell.
_PRELUDE = "__import__('gemmlab.widgets.offline').widgets.offline.display_offline(get_ipython())"
_COLOUR_CODES = re.compile(r"\x1b\[[\d;]*m")


def export_notebook(path: PathLike, out: PathLike | None, title: str | None) -> Path:
    source = as_path(path)
    notebook = _read(source)
    target = html_path(source.with_suffix(".html") if out is None else out)
    heading = optional_text("title", title) or _first_heading(notebook) or source.stem
    _execute(notebook, source)
    freeze_widgets(notebook)
    notebook.metadata.title = heading
    try:
        return write_page(target, _export(notebook, source.parent))
    except InvalidNotebook as error:
        raise ConfigError(f"cannot export {source}: {error}") from None


def _read(source: Path) -> Any:
    try:
        with warnings.catch_warnings(action="ignore"):  # of cells without ids, which are mended
            notebook = nbformat.reads(source.read_text("utf-8-sig"), as_version=4)
            nbformat.validate(notebook)
    except OSError as error:
        raise ConfigError(f"cannot read {source}: {error.strerror}") from None
    except (ValueError, AttributeError, nbformat.ValidationError) as error:
        cause = str(error).partition("\n")[0]
        raise ConfigError(f"{source} is not a Jupyter notebook: {cause}") from None
    language = notebook.metadata.get("kernelspec", {}).get("language", "python")
    if language.lower() != "python":
        raise ConfigError(f"{source} is written in {language}; only Python notebooks can be run")
    return notebook


def _first_heading(notebook: Any) -> str | None:
    texts = (cell.source for cell in notebook.cells if cell.cell_type == "markdown")
    found = re.match(r"\s*#+ +(.+)", next(texts, ""))
    return found[1].strip() if found else None


def _execute(notebook: Any, source: Path) -> None:
    started: list[int] = []
    notebook.metadata.pop("widgets", None)
    client = NotebookClient(
        notebook,
        kernel_name="python3",
        resources={"metadata": {"path": str(source.parent)}},
        extra_arguments=[f"--IPKernelApp.exec_lines={_PRELUDE}"],
        on_cell_execute=lambda cell, cell_index: started.append(cell_index),
        coalesce_streams=True,
    )
    # With no folders to search, "python3" is this interpreter, whatever kernels are installed.
    client.km = client.create_kernel_manager()
    client.km.kernel_spec_manager = KernelSpecManager(kernel_dirs=[])
    client.km.transport_encryption = "auto"
    try:
        client.execute()
    except (CellExecutionError, DeadKernelError) as error:
        cause = (
            f"raised {error.ename}: {_COLOUR_CODES.sub('', error.evalue)}"
            if isinstance(error, CellExecutionError)
            else "ended the Python process"
        )
        code = notebook.cells[started[-1]].source.strip().splitlines()
        raise GemmlabError(
            f"cell {started[-1] + 1} of {source} {cause}\nThe cell starts with: {code[0]}\n"
            "No report was written. If the error is meant, tag the cell raises-exception."
        ) from None


def _export(notebook: Any, folder: Path) -> str:
    @jinja2.pass_context
    def markdown(context: Any, text: str) -> str:
        attachments = context.get("cell", {}).get("attachments", {})
        renderer = Typesetter(
            escape=False, attachments=attachments, embed_images=True, path=str(folder)
        )
        return renderer.render_markdown(text)

    exporter = HTMLExporter(
        raw_template=_TEMPLATE.read_text("utf-8"),
        filters={"markdown2html": markdown, "latex_output": latex_output},
        exclude_input_prompt=True,
        exclude_output_prompt=True,
    )
    resources = {"policy": OFFLINE_POLICY, "assets": page_assets()}
    html: str = exporter.from_notebook_node(notebook, resources)[0]
    return html
