"""Writing out the Python that repeats a study. It is kept as text, and never run."""

import ast
import contextlib
import inspect
import textwrap
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from gemmlab.kernels import catalogue
from gemmlab.kernels.config import Config
from gemmlab.kernels.own.remaking import remaking_comment
from gemmlab.kernels.resolving import VariantLike
from gemmlab.kernels.variant import Variant
from gemmlab.problems import Problem


class ConstraintCode(NamedTuple):
    #: What stands in the call, and what has to come before it.
    use: str
    definition: str = ""


def python_for(
    problem: Problem,
    function: str,
    arguments: Sequence[str],
    variant_names: Iterable[str],
    constraints: Sequence[ConstraintCode] = (),
) -> str:
    built_in = {variant.name for variant in catalogue.variants()}
    definitions = [each.definition for each in constraints if each.definition]
    lines = [f"problem = {problem.recipe or f'...  # your own {problem}'}"]
    lines += [remaking_comment(name) for name in variant_names if name not in built_in]
    lines += [f"study = gemmlab.{function}(", *(f"    {a}," for a in ("problem", *arguments)), ")"]
    return "\n\n".join(["import gemmlab", *definitions, "\n".join(lines)])


def variant_code(given: VariantLike) -> str:
    if isinstance(given, Config):
        return f"gemmlab.{given!r}"
    return repr(given.name if isinstance(given, Variant) else given)


def constraint_code(constraint: Callable[..., Any]) -> ConstraintCode:
    name = getattr(constraint, "__name__", type(constraint).__name__)
    with contextlib.suppress(OSError, TypeError, SyntaxError):  # typed at a prompt, or no function
        source = textwrap.dedent(inspect.getsource(constraint)).strip()
        if name != "<lambda>":
            return ConstraintCode(name, source)
        # A lambda's source is its whole line, so one of several there cannot be told apart.
        found = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Lambda)]
        if len(found) == 1:
            return ConstraintCode(ast.unparse(found[0]))
        return ConstraintCode("...", textwrap.indent(source, "# "))
    return ConstraintCode("...", f"# Put your constraint {name} in place of the dots.")
