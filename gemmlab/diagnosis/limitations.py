"""Kernels that are right within limits: of a narrow type, a power of two, or whole blocks."""

import operator
import re
from dataclasses import replace

import numpy as np

from gemmlab.diagnosis.hint import Hint
from gemmlab.diagnosis.inquiry import Attempt, Inquiry
from gemmlab.diagnosis.traced import unread_inputs
from gemmlab.languages.text import code_of, mentions
from gemmlab.planning.blueprint import Tensor
from gemmlab.problems import Gemm
from gemmlab.problems.summation import Summation
from gemmlab.support.arrays import Array
from gemmlab.support.wording import joined

_HALF = r"(?:(?:__)?half|float16_t|f16vec|mediump\s+(?:float|vec))\d*"
#: A variable that is added to, by `+=` or by an assignment that reads it.
_ACCUMULATOR = re.compile(r"\b(\w+)(?:\[[^;=]*\]|\.\w+)*\s*(?:\+=|=(?!=)[^;]*\b\1\b)")
#: A variable that is given something read from an array.
_LOADED = re.compile(r"\b(\w+)(?:\[[^;=]*\])?\s*\+?=(?!=)[^;]*(?:\w\s*\[|LOAD)")
_HALVING = re.compile(r"(?:/=|\*=)\s*2u?\b|(?:>>=|<<=)\s*1u?\b|\b(\w+)\s*=\s*\1\s*(?:/\s*2|>>\s*1)")
_SCALE = 2.0**-6


def half_sums(inquiry: Inquiry) -> Hint | None:
    """Whether it is right with its half accumulators as floats, or else on smaller values."""
    source, code = inquiry.source, inquiry.code
    if inquiry.job.blueprint.trusted or not mentions(code_of(source.text), _HALF):
        return None
    aliases = dict(re.findall(rf"#\s*define\s+(\w+)\s+({_HALF})\b", source.text))
    aliases |= {n: t for t, n in re.findall(rf"typedef\s+({_HALF})\s+(\w+)", source.text)}
    types, names = "|".join([_HALF, *aliases]), "|".join(set(_ACCUMULATOR.findall(code)))
    declaration = re.compile(rf"\b({types})(\s+(?:\w+[^;(){{}}]*,\s*)?({names})\s*[=;,\[])")
    if not (declared := [each for each in declaration.finditer(code) if each[3]]):
        return _overflow(inquiry)
    kind, sums = declared[0][1], list(dict.fromkeys(each[3] for each in declared))
    wide = declaration.sub(lambda each: _widened(aliases.get(each[1]) or each[1]) + each[2], code)
    # GLSL does not narrow a float by itself where it is stored.
    stores = rf"(\]\s*=)(?!=)([^;]*\b(?:{'|'.join(sums)})\b[^;]*)"
    narrowed = re.sub(stores, rf"\1{kind}(\2)", wide)
    attempt = inquiry.attempt_edited(wide) or inquiry.attempt_edited(narrowed)
    if not inquiry.confirms(attempt):
        return _overflow(inquiry)
    text = (
        f"The sum in {joined([f'`{name}`' for name in sums])} is kept in half, which holds about "
        "3 digits and ends at 65504. It is right with that sum in a float."
    )
    return inquiry.hint_at("half sum", text, declared[0].start())


def integer_variables(inquiry: Inquiry) -> Hint | None:
    """Whether it is right once the integers that take values from memory are wider, or floats."""
    code = inquiry.code
    indices = set(re.findall(r"\w+", " ".join(re.findall(r"\[([^\[\]]*)\]", code))))
    names = "|".join(set(_LOADED.findall(code)) - indices)
    declaration = re.compile(rf"\b(?:unsigned\s+)?u?(?:int|long|short)(\s+({names})\s*[=;\[])")
    declared = [each for each in declaration.finditer(code) if each[2]]
    causes = {"float": "An integer drops the fraction of what it is given"}
    if any("short" in each[0] for each in declared):
        causes = {"int": "A short holds only 16 bits"} | causes
    for kind, cause in causes.items() if declared else ():
        if inquiry.confirms(inquiry.attempt_edited(declaration.sub(rf"{kind}\1", code))):
            listed = joined([f"`{each[2]}`" for each in declared])
            text = f"{cause}. It is right with {listed} as {kind}."
            return inquiry.hint_at("integer", text, declared[0].start())
    return None


def power_of_two(inquiry: Inquiry) -> Hint | None:
    """A tree that loses or invents terms which the kernel has read, unless it halves evenly."""
    job, trace = inquiry.job, inquiry.trace
    steps = list(_HALVING.finditer(inquiry.code))
    tensors = {tensor.name for tensor in job.blueprint.tensors}
    if not steps or not trace or any(unread_inputs(trace, True)):
        return None
    if any(each.kind == "overrun" and each.array in tensors for each in trace.faults):
        return None
    problem, size = job.problem, job.setting.config.local_size

    def in_groups_of(count: int) -> Attempt | None:
        return inquiry.attempt_in_groups(count, size.index(max(size)))

    def on_sums_of(count: int) -> Attempt | None:
        assert isinstance(problem, Summation)
        return inquiry.attempt(problem=problem.shortened(count))

    tries = [(in_groups_of, max(size), "in groups of {} work-items")]
    if isinstance(problem, Summation) and inquiry.on_noise is inquiry.own:
        tries.append((on_sums_of, problem.depth, "on sums of {} terms"))
    for attempt, count, words in tries:
        power = 1 << max(count, 1).bit_length() - 1
        smaller = power * 3 // 4
        verdicts = (each and each.is_right for each in map(attempt, (power, power // 2, smaller)))
        if 4 <= power < count and all(map(operator.eq, verdicts, (True, True, False))):
            text = (
                f"It is right {words.format(f'{power // 2} or {power}')}, and wrong with {smaller} "
                f"or {count}: its tree needs a power of two. Use one, or let each step take in the "
                "odd term that is left over."
            )
            return inquiry.hint_at("power of two", text, None if steps[1:] else steps[0].end())
    return None


def whole_blocks(inquiry: Inquiry) -> Hint | None:
    """ggml's own kernels count on a K that its blocks divide."""
    precision, noise = inquiry.job.precision, inquiry.on_noise
    name, format = ("A", precision.a) if (precision.a.block or 1) > 1 else ("B", precision.b)
    if not noise or noise.check.ok or not isinstance(problem := noise.job.problem, Gemm):
        return None
    whole, rest = divmod(problem.k, block := format.block or 1)
    attempt = inquiry.attempt(problem=problem.shortened(whole * block)) if whole and rest else None
    if not attempt or not attempt.is_right:
        return None
    text = (
        f"It is right where K is {whole * block:,}, a multiple of {block}. With K = {problem.k:,}, "
        f"each {'row' if name == 'A' else 'column'} of {name} is padded with zeros to "
        f"{whole + 1:,} whole blocks."
    )
    return Hint("whole blocks", text, "tried")


def _widened(half_type: str) -> str:
    lanes = re.sub(r".*\D", "", half_type)
    return ("vec" if "vec" in half_type else "float") + lanes


def _overflow(inquiry: Inquiry) -> Hint | None:
    """Scaling the inputs by a power of two changes no digit, unless something leaves its range."""
    job = inquiry.job

    def scaled(tensor: Tensor) -> Tensor:
        if not (upload := tensor.upload) or upload().dtype.kind != "f":
            return tensor
        return replace(tensor, upload=lambda: upload() * _SCALE)

    name, output = next(iter(inquiry.own.outputs.items()))
    expected = np.ravel(job.problem.bounds(name, job.conditions).expected).astype(np.float64)
    # Below 1e12 a float's squares and sums do not overflow. Dividing by infinity leaves zeros.
    largest = max(np.abs(each).max(initial=0) for each in job.problem.operands.values())
    is_lost = ~np.isfinite(output.ravel()) | (output.ravel() == 0) & (expected != 0)
    if not largest < 1e12 or not is_lost.any() or _is_near(output, expected):
        return None
    tensors = tuple(map(scaled, job.blueprint.tensors))
    if attempt := inquiry.attempt(replace(job, blueprint=replace(job.blueprint, tensors=tensors))):
        for degree in range(3):
            if _is_near(attempt.output, expected * _SCALE**degree):
                text = (
                    f"With its inputs divided by {1 / _SCALE:.0f}, its result is as it should be "
                    "for them. So a value on the way overflows half, which ends at 65504: keep "
                    "sums and products in floats."
                )
                return Hint("half sum", text, "tried")
    return None


def _is_near(output: Array, expected: Array) -> bool:
    """As near as half arithmetic comes."""
    return bool(np.linalg.norm(output.ravel() - expected) < 0.05 * np.linalg.norm(expected))
