"""What the host and an instrumented kernel tell each other, through two more buffers.

The orders are 32-bit integers:

    groups on two axes; the bits that replace a read outside an array; where the starts lie, or 0
        if accesses are only to be counted
    for each array: its bytes, and an image's width, height and depth
    for each group: its slot among the watched groups, or SKIPPED, or UNWATCHED
    the starts: where each watched item's records begin in the log, and where the last one's end
    after the starts, whether an item may end as soon as it has filled its room

The log is made of four 32-bit words at a time. First comes a summary for each watched item:

    records, a hash of the barriers passed, flags, 1 + the site of its longest loop

Then come the records, each item's in its own order, so that no atomics are needed:

    site | size << 16 | outside << 30 | misaligned << 31
    the offset in bytes or texels; or an index that was out of range; or a hash of a stored value
    the outermost loop's iteration from 1 | array << 24, where array 255 marks a value
    one number for the iterations of the loops inside it

In place of an offset, a barrier has a bit for each space that it does not order. A warp's barrier
has a number that the lanes which meet at it share, and as its size the width of their aligned tile.
A subgroup's barrier has the number of the subgroup. A shuffle from an absent lane has that lane,
plus 32 times its own line in the compiled text.
Last comes the legend of a kernel whose sites only a run shows, which its language reads.
"""

import hashlib
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import ArrayLike

from gemmlab.errors import ConfigError
from gemmlab.jobs.job import Job
from gemmlab.languages.language import Language
from gemmlab.languages.rewriting.instrumented import Instrumented, Memory, Switches
from gemmlab.languages.types import Space
from gemmlab.runtime.messages import ONE_PASS, Execute, Outcome
from gemmlab.runtime.plan import Block, Launch, LocalMemory, Resource, Use, Value
from gemmlab.support.arrays import Array
from gemmlab.support.sizes import format_bytes, round_up

SKIPPED, UNWATCHED = -1, -2
VALUE = 255
RECORDS, BARRIERS, FLAGS, LONGEST_LOOP = range(4)
#: Flags of an item: its loops were cut for their length, or because one repeated itself. Any other
#: flag is for a fault.
SPENT, ENDLESS = 2, 4
_RECORD_BYTES = 16


@dataclass(frozen=True)
class Orders:
    """What one stage is to do in one pass."""

    #: Ascending.
    watched: Array
    runs_the_rest: bool = False
    #: How many records each watched item will make. Without them, it only counts.
    counts: Array | None = None
    switches: Switches = field(default_factory=Switches)
    #: Whether `counts` leave room for only the first of an item's records.
    is_excerpt: bool = False
    #: Whether the rest of such an item's run is known to have no fault.
    may_stop: bool = False
    replacement: int = 0


@dataclass(frozen=True)
class TracedLaunch:
    """A launch with its instrumented kernel."""

    launch: Launch
    language: Language
    kernel: Instrumented
    resources: Mapping[str, Resource]

    @property
    def items(self) -> int:
        return math.prod(self.launch.local_size)

    @property
    def groups(self) -> int:
        return math.prod(self.launch.groups)

    def arrays(self) -> tuple[Memory, ...]:
        """The kernel's arrays, as what they are bound to."""
        arrays: list[Memory] = []
        for declared in self.kernel.arrays:
            found = self._bound(declared)
            taken = {*self.resources, *(each.name for each in arrays)}
            while (found.slot is None or found.space == Space.LOCAL) and found.name in taken:
                found = replace(found, name=f"{found.name}'")
            if found.nbytes >= 2**31:
                raise ConfigError(
                    f"{found.name} takes {format_bytes(found.nbytes)}, and a trace follows arrays "
                    "of under 2 GiB; trace a smaller problem"
                )
            arrays.append(found)
        return tuple(arrays)

    def encode(self, orders: Orders) -> Array:
        sizes = np.zeros((max(len(self.kernel.arrays), 1), 4), np.int32)
        for row, each in zip(sizes, self.arrays(), strict=False):
            row[0] = round_up(each.nbytes, self.kernel.word_bytes)
            row[1:] = (*each.shape[-2::-1], 1)[:3] if each.space == Space.IMAGE else 0
        slots = np.full(self.groups, UNWATCHED if orders.runs_the_rest else SKIPPED, np.int32)
        slots[orders.watched] = np.arange(orders.watched.size)
        starts, starts_at = [], 0
        if orders.counts is not None:
            starts = [orders.watched.size * self.items + np.append(0, orders.counts.cumsum())]
            starts_at = 4 + sizes.size + slots.size
        head = [*self.launch.groups[:2], orders.replacement, starts_at]
        parts: list[ArrayLike] = [head, sizes.ravel(), slots, *starts, [orders.may_stop]]
        return np.concatenate(parts, dtype=np.int32, casting="unsafe")

    def launch_with(self, orders: str, log: str, switches: Switches) -> Launch:
        source, (first, second) = self.kernel.switched(switches), self.kernel.bindings
        own = {orders: Use(orders, False, first), log: Use(log, True, second)}
        return replace(self.launch, source=source, arguments={**self.launch.arguments, **own})

    def _argument(self, declared: Memory) -> object:
        arguments = self.launch.arguments.values()
        if self.language.passes_in_order:
            return next(iter(list(arguments)[declared.slot :]), None)
        is_image, unit = declared.space == Space.IMAGE, self.launch.arguments.get(declared.name)
        # A sampler's unit may be set at the launch, as a uniform.
        slot = unit.numbers[0] if is_image and isinstance(unit, Value) else declared.slot
        for use in self.launch.uses:
            if use.binding == slot and self.resources[use.resource].is_image == is_image:
                return use
        blocks = (e for e in arguments if isinstance(e, Block) and e.storage == "buffer")
        return next((block for block in blocks if block.binding == declared.slot), None)

    def _bound(self, declared: Memory) -> Memory:
        if declared.slot is None:
            return declared
        argument = self._argument(declared)
        if isinstance(argument, Use):
            held = self.resources[argument.resource]
            facts = held.shape, np.dtype(held.dtype).itemsize, held.nbytes, held.dtype
            return Memory(held.name, declared.space, *facts, declared.slot)
        if isinstance(argument, LocalMemory):
            shape = (argument.nbytes // declared.element_bytes,)
            return replace(declared, shape=shape, nbytes=argument.nbytes)
        nbytes = len(argument.data) if isinstance(argument, Block) else 0  # or nothing is bound
        words = (0, 0, 4) if declared.space == Space.IMAGE else (nbytes // 4,)
        return replace(declared, shape=words, element_bytes=4, nbytes=nbytes, type="uint32")


@dataclass(frozen=True)
class Report:
    """What one stage wrote to its log in one pass."""

    #: With all the sites and arrays that the records name.
    traced: TracedLaunch
    #: Of shape (watched groups, items, 4).
    summaries: Array
    records: Array

    @classmethod
    def read(cls, traced: TracedLaunch, orders: Orders, log: Array) -> "Report":
        head = orders.watched.size * traced.items
        end = len(log) - traced.kernel.legend_bytes // _RECORD_BYTES
        traced = replace(traced, kernel=traced.kernel.completed(log[end:].tobytes()))
        return cls(traced, log[:head].reshape(-1, traced.items, 4).copy(), log[head:end])

    @property
    def has_ended(self) -> bool:
        """Whether every item wrote its summary, over the set bits that memory starts with."""
        return bool((self.summaries[..., LONGEST_LOOP] != 0xFFFFFFFF).all())

    @property
    def records_by_group(self) -> Array:
        return np.asarray(self.summaries[..., RECORDS].sum(axis=1, dtype=np.int64))

    @property
    def diverges(self) -> Array:
        hashes = self.summaries[..., BARRIERS]
        return np.asarray((hashes != hashes[:, :1]).any(axis=1))

    @property
    def is_faulty(self) -> Array:
        return np.asarray(self.diverges | self.summaries[..., FLAGS].any(axis=1))


def run_pass(
    job: Job, stages: Sequence[tuple[TracedLaunch, Orders] | Launch], read: Sequence[str] = ()
) -> tuple[dict[int, Report], Outcome]:
    """Run the stages in order, each under its orders or, where it is a plain launch, as it is."""
    plan = job.plan
    resources, launches, uploads, logs = list(plan.resources), [], {}, {}
    for number, stage in enumerate(stages):
        if isinstance(stage, Launch):
            launches.append(stage)
            continue
        traced, orders = stage
        name, log = f"gemmlab_orders{number}", f"gemmlab_log{number}"
        uploads[name] = words = traced.encode(orders)
        length = orders.watched.size * traced.items + traced.kernel.legend_bytes // _RECORD_BYTES
        length += 0 if orders.counts is None else int(orders.counts.sum())
        key = hashlib.sha256(words.tobytes()).hexdigest()
        resources.append(Resource(name, "int32", words.shape, content_key=key))
        resources.append(Resource(log, "uint32", (length, 4)))
        launches.append(traced.launch_with(name, log, orders.switches))
        logs[log] = number, stage
    plan = replace(plan, resources=tuple(resources), launches=tuple(launches))
    outcome = job.send(Execute(job.setting.device, plan, (*read, *logs), ONE_PASS, uploads))
    reports = {n: Report.read(*stage, outcome.arrays.pop(log)) for log, (n, stage) in logs.items()}
    return reports, outcome
