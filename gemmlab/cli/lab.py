"""`gemmlab lab`."""

import os
import sysconfig
from pathlib import Path
from typing import Annotated
from urllib.parse import quote

import typer

import gemmlab
from gemmlab.errors import GemmlabError

DEFAULT_FOLDER = "gemmlab-notebooks"


def lab(
    folder: Annotated[
        Path | None,
        typer.Argument(
            file_okay=False, help=f"Where your copy lives. By default ./{DEFAULT_FOLDER}."
        ),
    ] = None,
    copy_only: Annotated[
        bool, typer.Option("--copy-only", help="Copy the course, and start nothing.")
    ] = False,
    no_browser: Annotated[
        bool, typer.Option("--no-browser", help="Only print the address to open.")
    ] = False,
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="By default 8888, or the next free one.")
    ] = None,
    ip: Annotated[str | None, typer.Option(help="Where to listen. By default localhost.")] = None,
) -> None:
    """Copy the course to a folder of yours, and open its first lesson in JupyterLab.

    A file that is there already is never replaced. Delete a lesson to get a fresh copy.
    """
    folder = (folder or _default_folder()).expanduser().resolve()
    course = shipped_course()
    lessons = sorted(course.glob("*.ipynb"))
    if not lessons:
        raise GemmlabError(f"{course} holds no notebooks; install gemmlab again")
    copied, kept = _copy_missing(course, folder)
    print(
        f"The course is in {folder}: {copied} files copied, {kept} left as they were.", flush=True
    )
    if copy_only:
        return
    from jupyterlab.labapp import LabApp

    # So that `!python` and `!gemmlab` in a lesson mean this environment, activated or not.
    os.environ["PATH"] = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
    options = [
        f"--ServerApp.root_dir={folder}",
        f"--LabApp.default_url=/lab/tree/{quote(lessons[0].name)}",
        "--allow-root",  # a container's only user
    ]
    options += ["--no-browser"] * no_browser
    options += [f"--{name}={v}" for name, v in (("port", port), ("ip", ip)) if v is not None]
    LabApp.launch_instance(options)  # type: ignore[no-untyped-call]


def shipped_course() -> Path:
    """Inside the package in a wheel, and beside it in a checkout."""
    package = Path(gemmlab.__file__).parent
    return (package if (package / "notebooks").is_dir() else package.parent) / "notebooks"


def _default_folder() -> Path:
    if Path.cwd().name == DEFAULT_FOLDER:
        return Path.cwd()
    folder = Path(DEFAULT_FOLDER)
    if not folder.exists():
        folder.mkdir()
        (folder / ".gitignore").write_text("*\n")  # it may lie in somebody's repository
    return folder


def _copy_missing(course: Path, folder: Path) -> tuple[int, int]:
    """How many files were copied, and how many were there already."""
    from gemmlab.tuning.files import write_atomically

    names = [file.relative_to(course) for file in course.rglob("*") if file.is_file()]
    names = [n for n in names if not any(part.startswith((".", "__")) for part in n.parts)]
    missing = [name for name in names if not (folder / name).exists()]
    for name in missing:
        # Half a lesson, left by a full disk, would pass for the user's edit ever after.
        write_atomically(folder / name, (course / name).read_bytes())
    return len(missing), len(names) - len(missing)
