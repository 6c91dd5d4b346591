"""From a job to the counts of its whole launch, by tracing a few groups that stand for the rest."""

import itertools
import math
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from gemmlab.errors import CancelledError, ConfigError, DeviceError
from gemmlab.explaining.padding import Padding, paddings
from gemmlab.explaining.tallies import Tally, live_sums, tally, total
from gemmlab.jobs.job import Job
from gemmlab.planning.blueprint import Stage
from gemmlab.planning.footprint import Blocks, ProductFootprint
from gemmlab.problems.summation import Summation
from gemmlab.runtime.messages import Usage
from gemmlab.runtime.plan import Launch, passed_local_bytes
from gemmlab.support.arrays import Array
from gemmlab.tracing import Space, TracedStage
from gemmlab.tracing.counting import WARP
from gemmlab.tracing.recording import Recorder

#: Above this many records, two shorter sums are traced in place of the long one.
_MOST_RECORDS = 700_000
#: The shorter sums differ from the long one by multiples of this, so rows keep their alignment
#: and the last tile its raggedness.
_STEP = 64
#: On NVIDIA's GPUs: of a compute unit, and the most for one item.
UNIT_REGISTERS, _ITEM_REGISTERS = 1 << 16, 255


@dataclass(frozen=True)
class StageProfile:
    launch: Launch
    #: Of all groups.
    tally: Tally = field(default_factory=Tally)
    #: The kernel's own file, which the tally's lines refer to.
    filename: str = ""
    text: str = ""
    local_bytes: int = 0
    traced_groups: int = 0
    #: Of the buffers and images that it takes.
    bytes: int = 0
    #: One for each term of a product or a reduction, and one for every two `flops` of a call.
    multiply_adds: float = 0
    #: The share of its tiles that lies inside the result, where edge tiles are worked out whole.
    inside: float = 1
    #: The sums that an item holds at once, in registers' worth.
    sums: int = 0
    paddings: Mapping[str, Padding] = field(default_factory=dict)
    #: The most atomics for each cell of an array in global memory.
    atomics: float = 0
    usage: Usage = field(default_factory=Usage)

    @property
    def groups(self) -> int:
        return math.prod(self.launch.groups)

    @property
    def items(self) -> int:
        return math.prod(self.launch.local_size)

    @property
    def lane_use(self) -> float:
        """The share of a warp's lanes that take part in its loads."""
        loads = total(self.tally.traffic, kind="load")
        return loads.accesses / (WARP * loads.requests) if loads.requests else 1.0

    @property
    def most_registers(self) -> int:
        return min(_ITEM_REGISTERS, UNIT_REGISTERS // self.items)

    @property
    def surplus_sums(self) -> int:
        """Those for which no compiler could find a register."""
        return max(self.sums - self.most_registers, 0)

    @property
    def spill_bytes(self) -> int:
        return max(self.usage.spill_bytes or 0, 4 * self.surplus_sums)


@dataclass(frozen=True)
class Profile:
    stages: tuple[StageProfile, ...]
    main: StageProfile
    #: The lengths of the two sums that were traced, if the problem's own was too long.
    depths: tuple[int, ...] = ()
    #: Why its accesses cannot be counted. It then has only what the launch and the driver tell.
    obstacle: str = ""

    def with_stages(self, changed: Callable[[StageProfile], StageProfile]) -> "Profile":
        stages = {id(each): changed(each) for each in self.stages}
        return replace(self, stages=tuple(stages.values()), main=stages[id(self.main)])


def profile(job: Job) -> Profile:
    try:
        return _counted(job)
    except ConfigError as error:
        main = StageProfile(job.blueprint.main.launch)
        return Profile((main,), main, obstacle=str(error))


def _counted(job: Job) -> Profile:
    """Raises `ConfigError` unless every access of every stage can be counted."""
    classes = _classes(job.blueprint.main.launch)
    recorder, groups = Recorder(job), np.array(sorted(classes))
    records = None
    with suppress(ConfigError):  # as when Mesa cuts the traced kernel's long loops short
        records = recorder.count(groups)
    weights: Counter[int] = Counter()
    # A group that makes as many accesses as the first is taken to be like it.
    differs = groups >= 0 if records is None else (records != records[0]) | (groups == 0)
    for group, is_own in zip(groups.tolist(), differs, strict=True):
        weights[group if is_own else 0] += classes[group]
    count = math.inf if records is None else int(records[differs].sum())
    twins = _shorter_twins(job, count) if count > _MOST_RECORDS else []
    traced = [_traced(each, weights) for each in twins]
    if not traced or any(_strays(stage) for each in traced for stage, _ in each):
        return _profile(job, _traced(job, weights))
    short, long = (each.setting.problem.depth for each in twins)
    reach = (job.setting.problem.depth - long) / (long - short)
    extended = [
        (stage, longer.plus(longer.plus(shorter, -1), reach))
        for (_, shorter), (stage, longer) in zip(*traced, strict=True)
    ]
    return replace(_profile(job, extended), depths=(short, long))


def with_usage(counted: Profile, job: Job, architecture: str | None = None) -> Profile:
    """With what the driver tells of each stage, compiled for its own GPU or for this one."""

    def inspected(stage: StageProfile) -> StageProfile:
        try:
            usage = job.inspect(stage.launch, architecture)
        except CancelledError:
            raise
        except DeviceError:
            return stage
        if counted.obstacle:
            held = (usage.local_bytes or 0) + passed_local_bytes(stage.launch.arguments)
            stage = replace(stage, local_bytes=held)
        return replace(stage, usage=usage)

    return counted.with_stages(inspected)


def _classes(launch: Launch) -> dict[int, int]:
    """A group of each corner, with how many share its edges; and one from the middle."""
    axes = [[(0, count - 1), (count - 1, 1)] if count > 1 else [(0, 1)] for count in launch.groups]
    found = {
        _flat([at for at, _ in corner], launch): math.prod(size for _, size in corner)
        for corner in itertools.product(*axes)
    }
    if middle := _flat([(count - 1) // 2 for count in launch.groups], launch):
        # The first group may be special in other ways than by lying on an edge.
        found[0], found[middle] = 1, found[0] - 1
    return found


def _flat(at: list[int], launch: Launch) -> int:
    return int(np.ravel_multi_index(at, launch.groups, order="F"))


def _shorter_twins(job: Job, records: float) -> list[Job]:
    """Two that launch the very same groups, or none."""
    problem = job.problem
    if not isinstance(problem, Summation):
        return []
    depth, step = problem.depth, _STEP
    while records * 4 * step / depth < _MOST_RECORDS:
        step *= 2
    while 4 * step <= depth:
        with suppress(ConfigError):
            twins = [
                job.with_problem(problem.shortened(depth % step + n)) for n in (step, 2 * step)
            ]
            if all(_shape(each) == _shape(job) for each in twins):
                return twins
        step *= 2
    return []


def _shape(job: Job) -> list[tuple[object, ...]]:
    return [(s.launch.stage, s.launch.groups, s.launch.local_size) for s in job.blueprint.stages]


def _traced(job: Job, weights: Counter[int]) -> list[tuple[TracedStage, Tally]]:
    found = []
    for stage in Recorder(job).record(list(weights)).stages:
        if gap := next((each for each in stage.gaps if each.hides in ("accesses", "lanes")), None):
            raise ConfigError(f"not every access can be traced: {gap}")
        is_main = stage.launch is job.blueprint.main.launch
        each = np.array([weights[g] for g in stage.groups.tolist()]) if is_main else _shares(stage)
        found.append((stage, tally(stage, each)))
    return found


def _shares(stage: TracedStage) -> Array:
    """For a stage whose groups the tracer chose: the launch's last stands only for itself."""
    shares = np.ones(stage.groups.size)
    others = stage.groups != stage.group_count - 1
    if others.any():
        shares[others] = (stage.group_count - (~others).sum()) / others.sum()
        return shares
    return shares * stage.group_count


def _strays(stage: TracedStage) -> bool:
    """A kernel that is written for one size leaves the arrays of another."""
    return bool(stage.events.outside.any() or len(stage.violations))


def _profile(job: Job, traced: list[tuple[TracedStage, Tally]]) -> Profile:
    stages, sizes = [], {each.name: each.nbytes for each in job.blueprint.plan().resources}
    terms = (job.problem.flops or 0) / (2 if job.problem.is_rated_by_flops else 1)
    for planned, (stage, counted) in zip(job.blueprint.stages, traced, strict=True):
        multiply_adds = terms if planned is job.blueprint.main else 0
        found = StageProfile(
            planned.launch,
            counted,
            stage.filename,
            stage.text,
            local_bytes=stage.local_bytes,
            traced_groups=stage.groups.size,
            bytes=sum(sizes[name] for name in {use.resource for use in planned.launch.uses}),
            multiply_adds=multiply_adds,
            inside=_inside(planned, counted),
            sums=live_sums(stage) if multiply_adds else 0,
            paddings=paddings(stage),
            atomics=_atomics(stage, counted),
        )
        stages.append(found)
    main = stages[job.blueprint.stages.index(job.blueprint.main)]
    return Profile(tuple(each for each in stages if each.groups), main)


def _atomics(stage: TracedStage, counted: Tally) -> float:
    cells = {each.name: each.nbytes / each.element_bytes for each in stage.memories}
    far = [place for place in counted.traffic if place.space != Space.LOCAL]
    return max(
        (counted.traffic[p].accesses / cells[p.array] for p in far if p.kind == "atomic"), default=0
    )


def _inside(stage: Stage, counted: Tally) -> float:
    """Items past the edge work only if they share local memory; the others have returned."""
    footprint, items = stage.footprint, math.prod(stage.launch.groups + stage.launch.local_size)
    if not isinstance(footprint, ProductFootprint) or counted.work.busy_items < 0.999 * items:
        return 1.0
    sides = [each for each in (footprint.rows, footprint.columns) if isinstance(each, Blocks)]
    return math.prod(each.size / each.reach for each in sides if each.reach)
