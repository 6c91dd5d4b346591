"""`gemmlab report`."""

from pathlib import Path
from typing import Annotated

import typer

from gemmlab.errors import ConfigError


def report(
    files: Annotated[
        list[Path], typer.Argument(help="Study files, or one notebook.", show_default=False)
    ],
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="The HTML file. By default beside the first input."),
    ] = None,
    title: Annotated[str | None, typer.Option(help="The page's heading.")] = None,
    notes: Annotated[
        Path | None,
        typer.Option(exists=True, dir_okay=False, help="A text file to show with studies."),
    ] = None,
) -> None:
    """Write one HTML file that opens offline.

    Studies need no device. A notebook is run from top to bottom. For example:

    * `gemmlab report laptop.jsonl server.jsonl -o both.html --title "Two machines"`
    * `gemmlab report lesson.ipynb`
    """
    from gemmlab import reporting

    for file in files:
        if not file.is_file():
            raise ConfigError(f"there is no file {file}")
    output = output or files[0].with_suffix(".html")
    if output.resolve() in {each.resolve() for each in (*files, notes) if each}:
        raise ConfigError(f"{output} is an input, and would be overwritten; choose another -o")
    if all(file.suffix.lower() != ".ipynb" for file in files):
        text = _read_notes(notes) if notes else None
        print(reporting.report(files, output, title=title, notes=text))
    elif len(files) == 1 and not notes:
        print(reporting.report_notebook(files[0], output, title=title))
    else:
        raise ConfigError("a notebook is reported alone, without other files or --notes")


def _read_notes(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        raise ConfigError(f"{path} is not UTF-8 text ({error.reason}); save it as UTF-8") from None
