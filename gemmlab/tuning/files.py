"""Study files on disk: reading them, and appending to them so that nothing finished is lost."""

import contextlib
import json
import os
import uuid
from collections.abc import Iterator
from pathlib import Path

import filelock

from gemmlab.errors import ConfigError, GemmlabError
from gemmlab.tuning.records import FORMAT, VERSION, Contents, Record

PathLike = str | os.PathLike[str]

_OPENING = json.dumps({"format": FORMAT}).encode()[:-1]


def as_path(path: object) -> Path:
    if not isinstance(path, str | os.PathLike) or not os.fspath(path):
        raise ConfigError(f"path must be the name of a file, such as 'study.jsonl', not {path!r}")
    return Path(path).expanduser()


def encode(record: Record) -> bytes:
    # ASCII only, so that the file survives an editor that saves in another encoding.
    return json.dumps(record, allow_nan=False).encode() + b"\n"


def read_study(path: Path) -> tuple[Contents | None, bytes]:
    """The contents, None if not even the header is whole, and the lines that hold them."""
    with _reporting(f"cannot read {path}"), path.open("rb") as file:
        data = file.read(1 << 16)
        if FORMAT.encode() not in data and not _OPENING.startswith(data.strip()):
            raise _not_a_study(path)
        data += file.read()
    lines = data.rstrip().splitlines(keepends=True)
    contents, length = None, 0
    for number, line in enumerate(lines, 1):
        if line.strip():
            try:
                record = json.loads(line)
            except (ValueError, RecursionError) as error:
                if not contents and not line.startswith(_OPENING[: len(line)]):
                    raise _not_a_study(path) from None
                is_ended = line.endswith(b"}") and data.endswith(b"\n")
                if number == len(lines) and not is_ended:  # the writer was killed in the middle
                    break
                raise _damaged(path, number, f"it is not JSON ({error})") from None
            contents = _take(contents, record, path, number)
        length += len(line)
    return contents, data[:length].rstrip() + b"\n" if contents else b""


def write_atomically(path: Path, data: bytes) -> None:
    """Whatever happens, `path` holds either what it held or all of `data`."""
    with _reporting(f"cannot write {path}"):
        _replace(path.resolve(), data)


class Journal:
    """The one writer of a study file. It changes nothing until the first `append`."""

    def __init__(self, path: Path) -> None:
        self._path, self._target = path, path.resolve()
        self.contents, lines = read_study(path) if path.exists() else (None, b"")
        self._lines = bytearray(lines)
        self._size: int | None = None  # of the file as this writer left it

    def append(self, record: Record) -> None:
        """The record is on the disk when this returns."""
        line, target = encode(record), self._target
        advice = "the trials in it are safe, and the same call resumes after them"
        with _reporting(f"cannot write {self._path}", advice):
            if target.exists() and target.stat().st_size == self._size:
                _write_through(target, "ab", line)
            else:  # it may end in a torn line, or was saved or deleted by someone meanwhile
                _replace(target, bytes(self._lines + line))
        self._lines += line
        self._size = len(self._lines)


@contextlib.contextmanager
def open_journal(path: Path) -> Iterator[Journal]:
    if path.exists() and not path.is_file():
        kind = "a folder" if path.is_dir() else "no ordinary file"
        raise ConfigError(f"{path} is {kind}; name a file, such as 'study.jsonl'")
    target = path.resolve()
    # The system holds the lock for this process, so a kill -9 leaves no stale one behind.
    lock = filelock.FileLock(target.with_name(f".{target.name}.lock"))
    with _reporting(f"cannot write {path}"):
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            raise ConfigError(
                f"another search is writing {path}; wait for it to end, or use another path "
                "(load_study can read it meanwhile)"
            ) from None
    try:
        yield Journal(path)
    finally:
        lock.release()


def _replace(target: Path, data: bytes) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        _write_through(draft, "wb", data)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def _write_through(path: Path, mode: str, data: bytes) -> None:
    with path.open(mode) as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


def _take(contents: Contents | None, record: Record, path: Path, number: int) -> Contents:
    if not contents:
        if not isinstance(record, dict) or record.get("format") != FORMAT:
            raise _not_a_study(path)
        if not isinstance(version := record.get("version"), int) or version < 1:
            raise _damaged(path, number, f"the version is {version!r}, and should be a count")
        if version > VERSION:
            raise ConfigError(
                f"{path} is in version {version} of the study format, and this gemmlab reads "
                f"version {VERSION}; upgrade to a newer gemmlab"
            )
    try:
        if not contents:
            return Contents.begin(record)
        contents.add(record)
    except KeyError as error:
        raise _damaged(path, number, f"it lacks the field {error}") from None
    except (LookupError, TypeError, ValueError, OverflowError) as error:
        raise _damaged(path, number, str(error)) from None
    return contents


def _not_a_study(path: Path) -> ConfigError:
    return ConfigError(
        f"{path} is not a gemmlab study, and was left as it is: a study is UTF-8 text with one "
        f"JSON object a line, and starts with {_OPENING.decode()}; use another path"
    )


def _damaged(path: Path, number: int, cause: str) -> ConfigError:
    return ConfigError(
        f"{path} is damaged at line {number}: {cause}. The file was left as it is; mend that "
        "line, or delete it and those after it"
    )


@contextlib.contextmanager
def _reporting(failure: str, advice: str = "") -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = error.strerror or error
        raise GemmlabError(f"{failure}: {cause}{f'; {advice}' if advice else ''}") from None
