"""One kernel file serves every way in which A and B may lie, under the names that BLAS gives them.

`NAME_nt.cl` is `NAME.cl` with its `#if A_TRANSPOSED` and `#if B_TRANSPOSED` settled for a B that is
transposed, and so are `_tn` and `_tt`. A further `_split` settles `#if K_IS_SPLIT`. The plain name
stands for none of these. They are settled here and not by the compiler, so that a reader sees one
form, and so that its hash in a study does not depend on the others.
"""

import re
from collections.abc import Collection
from pathlib import Path

#: A form holds the operands that are transposed, and perhaps this.
SPLIT = "split"
_FORM = re.compile(r"(?:_(nt|tn|tt))?(_split)?$")
_SWITCHES = {"#if A_TRANSPOSED": "A", "#if B_TRANSPOSED": "B", "#if K_IS_SPLIT": SPLIT}

#: Every value that a product's `transposed` takes.
FORMS = ((), ("B",), ("A",), ("A", "B"))


def stem_for(stem: str, form: Collection[str]) -> str:
    letters = "".join("t" if operand in form else "n" for operand in "AB")
    return stem + f"_{letters}" * ("t" in letters) + "_split" * (SPLIT in form)


def file_and_form(path: Path) -> tuple[Path, tuple[str, ...]]:
    """The inverse of `stem_for`: the file that holds the text, and the form."""
    found = _FORM.search(path.stem)
    assert found  # if only at the very end
    transposed = [
        name for name, letter in zip("AB", found[1] or "nn", strict=True) if letter == "t"
    ]
    file = path.with_name(path.stem[: found.start()] + path.suffix)
    return file, (*transposed, *[SPLIT] * bool(found[2]))


def settled(text: str, form: Collection[str]) -> str:
    """Without the branches for other forms. Any other conditional stays."""
    kept = []
    taken: list[bool | None] = []  # for each open conditional; None if it is the compiler's
    for line in text.splitlines(keepends=True):
        if switch := _SWITCHES.get(line.rstrip()):
            taken.append(switch in form)
            continue
        if line.startswith("#if"):
            taken.append(None)
        elif line.startswith("#else") and taken[-1] is not None:
            taken[-1] = not taken[-1]
            continue
        elif line.startswith("#endif") and taken.pop() is not None:
            continue
        if False not in taken:
            kept.append(line)
    return "".join(kept)


def has_form(text: str, form: Collection[str]) -> bool:
    """Whether the text has a switch for each part of the form. One operand's will do for both."""
    switches = {_SWITCHES.get(line.rstrip()) for line in text.splitlines()}
    return all(switches & ({SPLIT} if part == SPLIT else {"A", "B"}) for part in form)
