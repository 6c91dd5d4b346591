"""Which of a problem's names each declaration takes: as told, by its own name, or by its place."""

import difflib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from gemmlab.errors import CompileError, ConfigError
from gemmlab.languages.identifiers import undefined_macros
from gemmlab.languages.interface import Declared, Entry
from gemmlab.own.contracts import Contract
from gemmlab.own.options import Given, recipe_of
from gemmlab.own.user_source import UserSource

Bound = dict[Declared, Given]
TEXELS = {"rgba32f": "float32", "r32f": "float32", "rgba16f": "float16", "r16f": "float16"}
_AMPLE_BYTES = 16 << 10


@dataclass(frozen=True)
class Match:
    bound: Mapping[Declared, Given]
    #: Those that only their place spoke for.
    by_position: tuple[Declared, ...] = ()
    #: The kernel's only size, if its name does not tell which it is.
    lone_size: Declared | None = None

    def taking(self, operand: str) -> list[Declared]:
        return [slot for slot, given in self.bound.items() if slot.is_memory and given == operand]


def storage_of(slot: Declared) -> str | None:
    """The type of float that this memory must have, or None if the kernel takes either."""
    if slot.form == "image":
        return TEXELS.get(slot.type)
    numeric = slot.numeric
    return numeric.dtype if numeric and not numeric.is_integer else None


def slot_named(entry: Entry, key: str) -> Declared | None:
    """A whole name goes before the end of a member's path. Refuses one that fits several."""
    found = [slot for slot in entry.slots if key in slot.names]
    found = [slot for slot in found if slot.name == key] or found
    found = [slot for slot in found if not slot.place] or found
    places = {(s.form, s.binding) if s.is_memory and s.binding is not None else s for s in found}
    if len(places) > 1:
        choices = " or ".join(name_for(entry, slot) for slot in found[:4])
        raise ConfigError(f"{key} is ambiguous in {entry.name}; write {choices}")
    return found[0] if found else None


def name_for(entry: Entry, slot: Declared) -> str:
    """The most telling of its names that is its alone."""
    others = {
        other.name for other in entry.slots if other != slot and (slot.place or not other.place)
    }
    return next((name for name in slot.names if name not in others), slot.names[-1])


def unknown_name(entry: Entry, key: str, where: str) -> ConfigError:
    names = [name_for(entry, slot) for slot in entry.slots]
    close = difflib.get_close_matches(key, [n for slot in entry.slots for n in slot.names], n=1)
    cure = f"did you mean {close[0]}?" if close else f"it takes {', '.join(names) or 'nothing'}"
    return ConfigError(f"{where} names {key}, which {entry.name} does not declare; {cure}")


def as_told(entry: Entry, arguments: Mapping[str, Given]) -> Bound:
    bound: Bound = {}
    for key, given in arguments.items():
        if not (slot := slot_named(entry, key)):
            raise unknown_name(entry, key, "arguments")
        if slot in bound:
            raise ConfigError(f"arguments names {slot.name} twice, the second time as {key}")
        bound[slot] = given
    return bound


def is_view(slot: Declared, others: Iterable[Declared]) -> bool:
    """Whether it shares a binding: GLSL reads one buffer as floats and as vectors in that way."""
    places = ((each.form, each.binding, each.is_sampler) for each in others)
    return slot.binding is not None and (slot.form, slot.binding, slot.is_sampler) in places


def unbound(entry: Entry, bound: Mapping[Declared, object]) -> list[Declared]:
    """Those that need a value and have none. A block's members do not: they are 0."""
    return [
        slot
        for slot in entry.slots
        if slot not in bound
        and not (slot.place or slot.has_default or slot.form == "local")
        and slot.names != ("first_group",)
        and not is_view(slot, bound)
    ]


def unsized_local_arrays(program: UserSource) -> list[Declared]:
    """Those whose size is left to a host."""
    entry = program.reading.entry
    told = as_told(entry, program.options.arguments)
    return [slot for slot in entry.slots if slot.form == "local" and slot not in told]


def ample_local_memory(program: UserSource) -> dict[str, int]:
    """As `arguments`: room enough in each local array that has no size."""
    entry, unsized = program.reading.entry, unsized_local_arrays(program)
    return {name_for(entry, slot): _AMPLE_BYTES // slot.count for slot in unsized}


def unset_members(entry: Entry, bound: Mapping[Declared, object]) -> list[Declared]:
    """The members of blocks that the kernel uses, and that are left at 0."""
    return [slot for slot in entry.slots if slot.place and slot not in bound and entry.uses(slot)]


def match_contract(program: UserSource, entry: Entry, contract: Contract) -> Match:
    told = as_told(entry, program.options.arguments)
    named = _by_name(entry, contract, told)
    placed = _by_position(entry, contract, told | named)
    bound = told | named | placed
    lone = _lone_size(entry, contract, bound)
    bound |= {lone: contract.sizes[-1]} if lone else {}
    guessed = _by_access(entry, contract, bound)
    bound |= guessed
    usual = f"the contract is: {contract.signature(entry.language)}"
    for slot in bound:
        if fault := _fault(program, slot, bound, contract, slot in told):
            error = program.error(slot.line, f"wrong signature: {fault}; {usual}")
            is_operand = contract.types.get(str(bound[slot])) == "memory"
            error.is_about_the_call = slot.is_memory != is_operand
            raise error
    lacking = [name for name in contract.operands if name not in _operands_in(bound)]
    if "C_in" in bound.values() and lacking == ["C"]:  # it is then updated in place
        lacking = []
    undefined = undefined_macros(entry)
    lacking += [size for size in contract.sizes if size in undefined]
    members = unset_members(entry, {})
    is_all_zeros = members and not program.options.arguments and bound.keys().isdisjoint(members)
    if lacking or unbound(entry, bound) or is_all_zeros:
        raise _incomplete(program, entry, contract, told | named, unbound(entry, bound), lacking)
    return Match(bound, (*placed, *guessed), lone)


def missing_report(entry: Entry, missing: Iterable[Declared]) -> str:
    return f"nothing is passed for {', '.join(name_for(entry, slot) for slot in missing)}"


def _operands_in(bound: Bound) -> set[Given]:
    return {given for slot, given in bound.items() if slot.is_memory}


def _by_name(entry: Entry, contract: Contract, told: Bound) -> Bound:
    """In any case of letters. An operand that `arguments` has placed is not looked for again."""
    known = {name.lower(): name for name in contract.types if name not in _operands_in(told)}
    named: Bound = {}
    for slot in entry.slots:
        if slot in told or (slot.has_default and not slot.is_constant) or slot.form == "local":
            continue
        name = next((known[each.lower()] for each in slot.names if each.lower() in known), None)
        if not name or is_view(slot, told) or (slot.place and contract.types[name] == "memory"):
            continue
        # An `int b` is not B, nor is a buffer `m` M, nor a matrix `M`.
        is_matrix = slot.is_memory and storage_of(slot)
        if slot.is_memory == (contract.types[name] == "memory") or (
            name in slot.names and not is_matrix
        ):
            named[slot] = name
    return named


def _by_position(entry: Entry, contract: Contract, bound: Bound) -> Bound:
    """By the usual order of the parameters, or by the bindings from 0."""
    if entry.language.passes_in_order:
        pairs = list(zip(entry.declared, (*contract.sizes, *contract.operands), strict=False))
        is_usual = len(pairs) == len(contract.sizes + contract.operands) and all(
            bound.get(slot, name) == name and slot.form in ("number", "buffer", "image")
            and (slot in bound or slot.is_memory == (name in contract.operands))
            for slot, name in pairs
        )  # fmt: skip
        return {slot: name for slot, name in pairs if is_usual and slot not in bound}
    free = {at: name for at, name in enumerate(contract.operands) if name not in bound.values()}
    placed: Bound = {}
    for slot in unbound(entry, bound):
        if slot.is_memory and slot.binding in free and not is_view(slot, placed):
            placed[slot] = free.pop(slot.binding)
    result = contract.operands[-1]
    is_possible = all("rw"[name == result] in slot.access for slot, name in placed.items())
    is_whole = not any(slot.is_memory for slot in unbound(entry, bound | placed))
    return placed if is_possible and is_whole else {}


def _lone_size(entry: Entry, contract: Contract, bound: Bound) -> Declared | None:
    numbers = [slot for slot in unbound(entry, bound) if not slot.is_memory]
    has_sizes = any(
        not slot.is_memory and contract.types.get(str(g)) != "float" for slot, g in bound.items()
    )
    if len(numbers) != 1 or has_sizes:
        return None
    numeric = numbers[0].numeric
    return numbers[0] if numeric and numeric.is_integer and numeric.lanes == 1 else None


def _by_access(entry: Entry, contract: Contract, bound: Bound) -> Bound:
    """Where just the operands are left: in order, with the only one that is written last."""
    left = unbound(entry, bound)
    wanted = [name for name in contract.operands if name not in _operands_in(bound)]
    if len(left) != len(wanted) or not all(slot.is_memory for slot in left):
        return {}
    left.sort(key=lambda slot: ("r", "rw", "w").index(slot.access))
    return dict(zip(left, wanted, strict=True))


def _fault(
    program: UserSource, slot: Declared, bound: Bound, contract: Contract, is_told: bool
) -> str | None:
    given = bound[slot]
    for other in list(bound)[: list(bound).index(slot)]:
        is_shared = is_view(slot, [other])
        if is_shared and bound[other] != given:
            return f"{given} and {bound[other]} share binding {slot.binding}"
        is_meant = is_shared or is_told or slot.place or other.name in program.options.arguments
        if bound[other] == given and not is_meant:
            return f"{given} is declared twice"
    wanted = contract.types.get(str(given))
    numeric = slot.numeric
    if wanted == "memory":
        # Words or bytes can hold anything, if the user says that they do.
        is_stated = is_told or program.options.precisions
        holds_bits = given in program.options.formats or (
            numeric and numeric.is_integer and is_stated
        )
        is_float = numeric and numeric.dtype in ("float16", "bfloat16", "float32")
        is_open = slot.type.startswith("stored") or (is_told and slot.type == "void")
        is_texel = slot.form == "image" and slot.type in ("", "rgba32f", "rgba16f")
        fits = is_texel or (slot.form == "buffer" and bool(is_float or holds_bits or is_open))
    else:
        is_scalar = numeric and slot.form == "number" and numeric.lanes * slot.count == 1
        fits = is_told or bool(numeric and is_scalar and numeric.is_integer == (wanted == "int"))
    if fits:
        return None
    found = {"buffer": f"a buffer of {slot.type}", "image": f"an image {slot.type}".strip()}
    if wanted == "memory":
        wanted = f"{'an RGBA image' if slot.form == 'image' else 'a buffer'} of float"
    fault = f"{slot.name} must be {wanted}, not {found.get(slot.form, slot.type)}"
    if given in contract.memories and slot.is_memory:
        usual = "q4_0" if given in ("A", "B") else "float32"
        example = f'formats={{"{given}": "{usual}"}}'
        fault += f" (say what it holds, as in {example}; a Call takes any type)"
    return fault


def _incomplete(
    program: UserSource,
    entry: Entry,
    contract: Contract,
    known: Bound,
    missing: list[Declared],
    lacking: list[str],
) -> CompileError:
    """Everything that is missing at once, with the call that would supply it."""
    undefined = undefined_macros(entry)
    macros = [name for name in undefined if name not in contract.sizes]
    members = unset_members(entry, known)
    found = {
        missing_report(entry, missing): missing,
        f"it lacks {', '.join(lacking)}": lacking,
        f"nothing seems to define {', '.join(macros)}": macros,
        f"{len(members)} members of its blocks are used and not set": members,
    }
    faults = [fault for fault, causes in found.items() if causes]
    keywords: dict[str, Any] = program.options.keywords()
    open_slots = [slot for slot in entry.slots if slot in (*unbound(entry, known), *members)]
    blanks: dict[str, Mapping[str, object]] = {
        "arguments": {name_for(entry, slot): _blank(slot) for slot in open_slots},
        "constants": {size: size for size in contract.sizes if size in undefined},
        "defines": dict.fromkeys(macros, ...),
    }
    keywords |= {name: {**keywords.get(name, {}), **more} for name, more in blanks.items() if more}
    numbers = [name for name, form in contract.types.items() if form != "memory"]
    operands = [name for name in contract.memories if not name.endswith("_scales")]
    if contract.kind == "gemm" and not program.options.kind and entry.memory_count == 2:
        faults.append('if it is a reduction, say kind="reduce"')
    error = program.error(
        missing[0].line if missing else None,
        f"wrong signature: {'; '.join(faults)}\n"
        f"Fill this in with the operands {', '.join(operands)}, and numbers or "
        f"expressions over {', '.join(numbers)}:\n{recipe_of(keywords)}\n"
        "Or have gemmlab.adopt(source, problem) work it out. With no options the contract is: "
        f"{contract.signature(entry.language)}",
    )
    error.is_about_the_call = True
    return error


def _blank(slot: Declared) -> object:
    numeric = slot.numeric
    lanes = numeric.lanes * slot.count if numeric and slot.form == "number" else 1
    return (...,) * lanes if lanes > 1 else ...
