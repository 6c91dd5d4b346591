"""Telling a report's reader how to make a user's kernel again."""

import textwrap
from pathlib import Path

from gemmlab.errors import ConfigError
from gemmlab.kernels.catalogue import find_variant
from gemmlab.own.kernel import OwnKernel
from gemmlab.own.options import recipe_of


def recipe_comment(name: str) -> str:
    """Python comments for the code that repeats a run or a study of the kernel `name`."""
    comment = f"# {name!r} is your own kernel: make it again from its source first."
    try:
        variant = find_variant(name)
    except ConfigError:  # from a study of another process
        return comment
    # An edited built-in has no call, and a later version of the name may have another.
    if not isinstance(variant, OwnKernel) or variant.name != name:
        return comment
    keywords = variant.options.keywords()
    if folders := keywords.get("include"):  # a whole path would tell the user's name
        keywords["include"] = ["..." if Path(f).is_absolute() or ".." in f else f for f in folders]
    if file := variant.options.file:  # its text alone would be given another name
        comment += f"\n# source = {Path(file).name!r}"
    return f"{comment}\n{textwrap.indent(recipe_of(keywords), '# ')}"
