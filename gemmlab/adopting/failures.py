"""Why `adopt` gave up, keeping what is true of the kernel apart from what is true of a guess."""

import sys
from collections.abc import Sequence

from gemmlab.diagnosis.audit import audit
from gemmlab.diagnosis.habits import behind_wrong_result
from gemmlab.errors import CompileError, ConfigError, GemmlabError, TimedOutError
from gemmlab.launches.harness import Candidate, Harness, Keywords
from gemmlab.launches.search import OUT_OF_TIME
from gemmlab.own.kernel import OwnKernel
from gemmlab.own.options import Options, recipe_of
from gemmlab.own.user_source import UserSource
from gemmlab.problems import Gemm, Problem, Reduce
from gemmlab.runs.run import Run, job_of
from gemmlab.support.sizes import format_shape
from gemmlab.support.wording import joined


class AdoptionError(ConfigError):
    """No call of a kernel was right."""

    #: The run of the closest call, if it could run on the problem, and that call of `custom`.
    closest: Run | None = None
    recipe: str = ""


def wrong_result(
    variant: OwnKernel, found: Candidate, problem: Problem, cause: str, run: Run | None
) -> AdoptionError:
    program = variant.program
    told = [f"adopt found no call of {program.filename} that is right on {problem}."]
    if habit := behind_wrong_result(program.filename, program.body):
        told.append(f"Under any launch: {habit}")
    faults = audit(job_of(run)).findings if run else ()
    if found.is_exact:
        # The guesses' outputs start so, and a run's as NaN.
        start = " and an output of zeros" if any(each.cause == "output" for each in faults) else ""
        told.append(f"This one is exact on small integers{start}, on {found.problems[0]}:")
        told.append(variant.recipe)
        told += [*found.notes, f"With it, on {problem}: {cause}"]
    else:
        told += ["No guess was exact on any shape. The closest is", variant.recipe]
        told += [f"With that guess: {cause}", *found.notes]
        told.append(
            "That may be the guess's fault and not the kernel's. Tell adopt what you know, as "
            "options of `custom`."
        )
    if faults:
        told.append(f"With the same call, sanitize finds: {faults[0]}")
    if run:
        told.append("The error's .closest is that run, for gemmlab.show_errors.")
    error = AdoptionError("\n".join(told))
    error.closest, error.recipe = run, variant.recipe
    # A shown run gets hints, which would blame the kernel for a mere guess.
    if run and found.is_exact and (ipython := sys.modules.get("IPython")) and ipython.get_ipython():
        ipython.display.display(run)
    return error


def nothing_ran(
    harness: Harness, programs: Sequence[UserSource], told: Options, problem: Gemm | Reduce
) -> GemmlabError:
    filename = programs[0].filename
    if not harness.refusal:
        if harness.is_out_of_time:
            return AdoptionError(f"no call of {filename} was tried. {OUT_OF_TIME}")
        names = " or ".join(program.reading.entry.name for program in programs)
        operands = joined([*problem.factors(), problem.output_name])
        return AdoptionError(
            f"no call of {filename} could be run: adopt looks for {operands} among the buffers or "
            f"images of floats that {names} takes; name the others in `arguments`, or make a Call"
        )
    keywords, refusal = harness.refusal
    if isinstance(refusal, TimedOutError):
        sizes = joined([format_shape(size) for size in harness.timed_out])
        return AdoptionError(
            f"no call of {filename} that adopt tried ended in time, with groups of {sizes}. It may "
            "need another `local_size` or other `arguments`, or more `seconds`."
        )
    if not isinstance(refusal, CompileError) or refusal.is_about_the_call:
        guess = {name: each for name, each in keywords.items() if each and name != "kind"}
        return AdoptionError(
            f"no call of {filename} that adopt tried could run. The first guess was\n"
            f"{recipe_of(guess)}\nWith that guess: {refusal}"
        )
    if guessed := _guessed_macros(keywords, told, programs[0]):
        return AdoptionError(
            f"{filename} leaves macros to its host, and does not compile with adopt's guesses for "
            f"{joined(guessed)}. Give the host's own in `defines`. With the guesses:\n{refusal}"
        )
    return refusal


def _guessed_macros(keywords: Keywords, options: Options, program: UserSource) -> list[str]:
    by_host = program.reading.entry.constants.keys() - program.options.defines.keys()
    told = {*options.defines, *options.constants, *by_host}
    macros = {**keywords.get("defines", {}), **keywords.get("constants", {})}
    return [f"{name} ({value})" for name, value in macros.items() if name not in told]
