"""Single HTML files that open from a disk, with no network and no Python."""

from pathlib import Path

from gemmlab.reporting.page import report
from gemmlab.tuning.files import PathLike

__all__ = ["report", "report_notebook"]


def report_notebook(
    path: PathLike, out: PathLike | None = None, *, title: str | None = None
) -> Path:
    """Run the notebook at `path` from top to bottom, and write it as one HTML file.

    It runs in its own folder, with this Python, and its file is not changed. `out` is by default
    beside it. A cell that raises stops the export, unless it is tagged `raises-exception`.
    """
    from gemmlab.reporting.notebooks import export_notebook  # nbconvert takes seconds to import

    return export_notebook(path, out, title)
