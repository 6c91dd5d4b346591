"""Where no known mistake fits: what the wrong values are, and what simple operands give."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gemmlab.diagnosis.hint import Hint
from gemmlab.diagnosis.inquiry import Attempt, Inquiry
from gemmlab.diagnosis.relations import misplacement, relation
from gemmlab.diagnosis.traced import located
from gemmlab.jobs.job import Job
from gemmlab.own.products import OwnProduct
from gemmlab.problems import Call, Gemm, Reduce
from gemmlab.problems.check import cell_errors

_MOST_CELLS = 1 << 22
#: A smaller error may be lost precision, which ones would spare just as they do wrong indices.
_GROSS_ERROR = 0.05
_BEYOND_ZERO = {"max": (-3.0, "negative", "-INFINITY"), "min": (3.0, "positive", "INFINITY")}


def related_values(inquiry: Inquiry) -> Iterator[Hint]:
    """Zeros, a factor, an offset, a transpose, or right values in the wrong cells."""
    attempt = inquiry.on_noise or inquiry.own
    job, opening = attempt.job, "" if attempt is inquiry.own else "On random values, "
    for name, output in attempt.outputs.items():
        if output.size > _MOST_CELLS or output.dtype.kind not in "fiu":
            continue
        bounds = job.problem.bounds(name, job.conditions)
        expected = np.reshape(bounds.expected, output.shape).astype(np.float64)
        allowed = np.broadcast_to(np.ravel(bounds.usual), output.size).reshape(output.shape)
        errors = cell_errors(output.reshape(-1).astype(np.float64), expected.reshape(-1))
        wrong = (errors.reshape(output.shape) > allowed) & ~np.isnan(output)
        if not (count := int(wrong.sum())):
            continue
        cells = (
            f"{count:,} cells of {name} are wrong" if count > 1 else f"1 cell of {name} is wrong"
        )
        if found := relation(output, expected, wrong):
            cause, clause = found
            text = f"{opening}{cells}: {clause}."
            if cause == "zero" and wrong.all():
                text = f"{opening}{name} is 0 throughout: it is stored, but no term "
                text += f"reaches it, or every term is 0.{_idle_epilogue(job)}"
            yield Hint(cause, text, "reproduced")
        elif moved := misplacement(output, expected, wrong, allowed):
            here, there = ([int(i) for i in np.unravel_index(at, output.shape)] for at in moved)
            text = (
                f"{opening}{cells}, but hold other cells' right values: {name}{here} has what "
                f"belongs in {name}{there}."
            )
            yield Hint("misplaced", text, "reproduced")


def _idle_epilogue(job: Job) -> str:
    """A kernel that takes C_in or a bias gets zeros from a problem that has none."""
    inputs, problem = [each.name for each in job.blueprint.with_role("input")], job.problem
    if not isinstance(problem, Gemm):
        return ""
    absent = {"C_in": not problem.beta and "beta", "bias": problem.bias is None and "the bias"}
    if not (zeros := [words for name, words in absent.items() if words and name in inputs]):
        return ""
    return f" In this problem {' and '.join(zeros)} {'are' if zeros[1:] else 'is'} 0."


def from_zeros(inquiry: Inquiry) -> Hint | None:
    """Whether it counts on an output that starts as 0, and how to give it one."""
    first = inquiry.on_noise or inquiry.own
    job, kernel = first.job, first.job.setting.variant
    blank = [each.name for each in job.blueprint.with_role("output") if not each.upload]
    if not blank or first.is_right:
        return None
    attempt = inquiry.attempt(replace(job, blueprint=job.blueprint.starting_from_zeros()))
    if not attempt or not attempt.is_right:
        return None
    text = f"It is right if {blank[0]} starts as zeros, so it reads {blank[0]} before it is set."
    option = ""
    if isinstance(kernel, OwnProduct):
        name = kernel.match.taking("C")[0].name
        option = f'If your host clears it, pass arguments={{"{name}": "C_in"}}.'
    elif isinstance(job.problem, Call):
        option = f"If your host clears it, pass zeros as the call's argument {blank[0]}."
    return Hint("unset output", text, "tried", option=option)


def on_simple_values(inquiry: Inquiry) -> Hint | None:
    problem, on_noise = inquiry.job.problem, inquiry.on_noise
    if isinstance(problem, Reduce) and on_noise and (op := _other_op(on_noise)):
        text = f"Its result is the {op} of each row, and the problem asks for the {problem.op}."
        return Hint("other op", text, "tried")
    if isinstance(problem, Reduce) and not problem.is_sum:
        value, sign, start = _BEYOND_ZERO[problem.op]
        if (attempt := inquiry.attempt_on(value)) and not attempt.output.any():
            text = (
                f"Given only {sign} values, it makes their {problem.op}imum 0. Start from {start}, "
                "and let cells past the end of a row count as that too."
            )
            return Hint("zero start", text, "tried")
        return None
    if not isinstance(problem, Gemm | Reduce) or not on_noise:
        return None
    if on_noise.is_right:
        if on_noise is inquiry.own or inquiry.own.check.ok:
            return None
        text = (
            "It is right on random values of the same shapes, so the fault depends on the values."
        )
        return Hint("values", text, "tried")
    if added := _of_addends(inquiry):
        return added
    ones = inquiry.attempt_on(1.0, 1.0, 0.0, 0.0)
    if not ones or not np.isfinite(ones.output).all() or not np.isfinite(on_noise.output).all():
        return None
    if inquiry.job.precision.b.codes:  # ones come out wrong for many reasons, in codes and scales
        return None
    if not ones.check.ok:
        return _count(ones, problem.depth)
    if (on_noise.check.relative_error or 0) < _GROSS_ERROR:
        return None
    suspects, is_product = [], isinstance(problem, Gemm)
    for name, operands in (("A", (None, 1.0)), ("B", (1.0, None))) if is_product else ():
        alone = inquiry.attempt_on(*operands, 0.0, 0.0)
        if not alone:
            return None
        if not alone.check.ok:
            suspects.append(name)
    if len(suspects) == 1:
        text = (
            f"It is right whenever {suspects[0]} is all ones, so the fault is in what each sum "
            f"takes from {suspects[0]}."
        )
        return Hint("wrong terms", text, "tried")
    if not suspects and isinstance(problem, Gemm) and not problem.beta and problem.bias is None:
        text = (
            "It is right whenever A or B is all ones, so each sum takes the right cells of both, "
            "but pairs them wrongly: the two indices disagree about k."
        )
        return Hint("wrong terms", text, "tried")
    text = "Given all ones it is right, so the fault is not in the number of terms."
    return Hint("right count", text, "tried")


def _of_addends(inquiry: Inquiry) -> Hint | None:
    """Whether the product is right, and the fault lies in C_in or in the bias."""
    problem = inquiry.job.problem
    assert isinstance(problem, Gemm | Reduce)
    for operand, name in (("c", "C_in"), ("bias", "bias")):
        if operand in problem.operands:
            given = [0.0 if each == operand else None for each in problem.operands]
            if (attempt := inquiry.attempt_on(*given)) and attempt.is_right:
                text = f"It is right whenever {name} is all zeros, so the fault is in what each "
                text += f"cell takes from {name}."
                return located(Hint("wrong addend", text, "tried"), inquiry.trace, name)
    return None


def _other_op(attempt: Attempt) -> str | None:
    problem = attempt.job.problem
    assert isinstance(problem, Reduce)
    if attempt.is_right or problem.length < 2:
        return None
    table, output = problem.table().astype(np.float64), attempt.output.reshape(-1)
    # A sum in place of a mean is a forgotten division, which NumPy reproduces.
    ops = ("max", "min") if problem.is_sum else ("max", "min", "sum", "mean")
    others = (op for op in ops if op != problem.op)
    return next((op for op in others if np.allclose(output, getattr(table, op)(1), 1e-3, 0)), None)


def _count(ones: Attempt, depth: int) -> Hint | None:
    """On all ones, the result is the number of terms that the kernel really adds."""
    expected = ones.job.tolerance.reference.value
    wrong = np.flatnonzero(~np.isclose(ones.output.reshape(-1), expected, rtol=2e-3, atol=0))
    if not wrong.size or not expected[wrong[0]]:
        return None
    made = ones.output.reshape(-1)[wrong[0]] / expected[wrong[0]] * depth
    shown = f"{made:,.2f}".removesuffix(".00")
    return Hint("count", f"Given all ones, a sum of {depth:,} terms comes to {shown}.", "tried")
