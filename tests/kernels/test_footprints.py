"""The footprints that draw the tiling views, held against the kernels that they describe."""

import itertools
import re
from dataclasses import replace

import numpy as np
import pytest

import gemmlab
from gemmlab import Gemm, Reduce
from gemmlab.jobs.resolving import resolve
from gemmlab.runtime.device import imaginary_gpu
from gemmlab.tracing import trace_job
from gemmlab.views.grids.traced_launch import TracedLaunch
from tests.helpers import signs
from tests.kernels.cases import (
    assert_same,
    by_columns,
    everywhere,
    is_traced,
    job_for,
    memory_after,
    reads_transposed,
    rebuilt,
    sign_matrices,
    uses_tensor_cores,
    with_limits,
)

ITEM_NUMBER = {
    "opencl": "(float)(get_local_id(0) + LOCAL_X * get_local_id(1))",
    **dict.fromkeys(("opengl", "vulkan"), "float(gl_LocalInvocationIndex)"),
}


def small_job(variant, device, shape=(53, 171, 75)):
    """Several ragged groups each way, with K or the rows split where the variant can."""
    local_size = None if uses_tensor_cores(variant) else (5, 3)[: len(variant.axes)]
    wanted = {"split_k": 2, "groups": 3, "pack": 4, "row_panels": 2, "column_panels": 1}
    params = {name: value for name, value in wanted.items() if name in variant.parameters}
    if variant.kind == "reduce":
        problem = Reduce(signs(7, 301) * np.arange(301), axis=1)
    else:
        problem = Gemm(
            *sign_matrices(*((301, 523, 75) if uses_tensor_cores(variant) else shape), (2,))
        )
    return job_for(problem, variant, device, local_size=local_size, params=params)


def contents(tensor):
    return np.broadcast_to((tensor.upload or tensor.expected)(), tensor.layout.shape)


def alone(job, stage, inputs):
    """What `stage` writes when its inputs hold these logical values, whoever usually makes them."""
    tensors = [
        replace(tensor, upload=lambda name=tensor.name: inputs[name])
        if tensor.name in inputs
        else tensor
        for tensor in job.blueprint.tensors
    ]
    scratch = {tensor.name for tensor in job.blueprint.with_role("scratch")}
    setting_up = [
        other
        for other in job.blueprint.stages
        if any(use.writes and use.resource in scratch for use in other.launch.uses)
    ]
    output = job.blueprint.tensor(stage.footprint.output)
    memory = memory_after(rebuilt(job, tensors=tensors, stages=[*setting_up, stage]), output.name)
    return output.layout.unpack(memory)


def inputs_of(job, stage):
    return {name: contents(job.blueprint.tensor(name)) for name in stage.footprint.inputs}


def owners(footprint, shape):
    return footprint.owner(*np.indices(shape))


def ids(sizes):
    return itertools.product(*map(range, sizes))


def shares_sums(footprint):
    return getattr(footprint, "cooperative", False) or getattr(footprint, "k_spread", None)


def traced_cells(seen, stage, name, write):
    """Rows of (group, item, cell), all flat."""
    launch, layout = TracedLaunch(seen, stage), seen.job.blueprint.tensor(name).layout
    chosen = np.flatnonzero(launch.is_write == write)
    events, elements = launch.elements(launch.number_of(name), chosen)
    index, is_cell = layout.identify(*np.unravel_index(elements, layout.packed_shape))
    slots, items = np.divmod(launch.events.who[events[is_cell]], launch.traced.items)
    cells = np.ravel_multi_index([along[is_cell] for along in index], layout.shape)
    return np.unique(np.stack([launch.traced.groups[slots], items, cells], 1), axis=0)


def flat(cells, tensor):
    return set(np.ravel_multi_index(np.ix_(*cells), tensor.layout.shape).ravel().tolist())


@everywhere(where=is_traced)
def test_the_trace_shows_the_reads_and_writes_that_the_footprint_gives(variant, device):
    assert_traced_as_declared(small_job(variant, device, (23, 43, 35)))


@everywhere(where=lambda variant, device: is_traced(variant, device) and reads_transposed(variant))
def test_so_it_does_where_the_operands_are_transposed(variant, device):
    config = small_job(variant, device).setting.config
    problem = Reduce(signs(2, 37, 12), axis=1)
    if variant.kind == "gemm":
        problem = Gemm(*map(by_columns, sign_matrices(23, 43, 35, (2,))))
    job = job_for(problem, config, device)
    assert not job.packs_on_host
    seen = assert_traced_as_declared(job)
    assert seen.findings == []


def assert_traced_as_declared(job):
    seen = trace_job(job)
    assert seen.complete
    for stage, traced in zip(job.blueprint.stages, seen.stages, strict=True):
        if not (footprint := stage.footprint):
            continue
        output = job.blueprint.tensor(footprint.output)
        stores = traced_cells(seen, traced.index, output.name, True)
        groups, items = footprint.owner(*np.unravel_index(stores[:, 2], output.layout.shape))
        assert len(stores) == np.prod(output.layout.shape)
        assert_same(stores[:, 0], np.ravel_multi_index(groups[::-1], stage.launch.groups[::-1]))
        assert_same(stores[:, 1], np.ravel_multi_index(items[::-1], stage.launch.local_size[::-1]))
        for name in footprint.inputs:
            loads, tensor = (
                traced_cells(seen, traced.index, name, False),
                job.blueprint.tensor(name),
            )
            for group in range(traced.group_count):
                own = loads[loads[:, 0] == group]
                # Where a group fetches for all its items, only its own reads are described.
                for item in [None] if getattr(footprint, "staged", False) else range(traced.items):
                    local = None if item is None else traced.local_id(item)
                    said = footprint.reads(traced.group_id(group), local)[name]
                    read = own if item is None else own[own[:, 1] == item]
                    assert set(read[:, 2].tolist()) == flat(said, tensor)
    return seen


@everywhere()
def test_nan_in_all_that_is_said_not_to_be_read_changes_nothing(variant, device):
    job = small_job(variant, device)
    for stage in (stage for stage in job.blueprint.stages if stage.footprint):
        footprint, inputs = stage.footprint, inputs_of(job, stage)
        clean = alone(job, stage, inputs)
        assert not np.isnan(clean).any()
        for share in (0, 0.45, 1):
            cell = tuple(round(share * (size - 1)) for size in clean.shape)
            group, item = (tuple(map(int, each)) for each in footprint.owner(*cell))
            for local in [None] if shares_sums(footprint) else [None, item]:
                poisoned = {name: np.full(each.shape, np.nan) for name, each in inputs.items()}
                for name, cells in footprint.reads(group, local).items():
                    poisoned[name][np.ix_(*cells)] = inputs[name][np.ix_(*cells)]
                written = np.ix_(*footprint.writes(group, local))
                output = alone(job, stage, poisoned)
                assert_same(output[written], clean[written])
                assert output[cell] == clean[cell]
                assert np.isnan(output).any() or output[written].size == output.size


@everywhere()
def test_all_that_is_said_to_be_read_is_in_the_sum(variant, device):
    job = small_job(variant, device)
    stage = job.blueprint.main
    footprint, inputs = stage.footprint, inputs_of(job, stage)
    output = alone(job, stage, inputs)
    for group in list(ids(stage.launch.groups))[::7]:
        read = [inputs[name][np.ix_(*cells)] for name, cells in footprint.reads(group).items()]
        written = output[np.ix_(*footprint.writes(group))]
        if variant.kind == "gemm":
            assert_same(written, read[0] @ read[1])
        else:
            assert_same(written.sum(axis=1), read[0].sum(axis=1))


@everywhere()
def test_groups_left_out_of_the_launch_leave_just_their_cells_unwritten(variant, device):
    job = small_job(variant, device)
    stage = job.blueprint.main
    long_axes = [axis for axis, count in enumerate(stage.launch.groups) if count > 1]
    assert long_axes
    for axis in long_axes:
        groups = list(stage.launch.groups)
        groups[axis] //= 2
        cut_short = replace(stage, launch=replace(stage.launch, groups=tuple(groups)))
        output = alone(job, cut_short, inputs_of(job, stage))
        assert_same(
            np.isnan(output), owners(stage.footprint, output.shape)[0][axis] >= groups[axis]
        )


@everywhere("gemm")
def test_each_cell_is_written_by_the_item_that_is_said_to_own_it(variant, device):
    job = small_job(variant, device)
    if "split_k" in variant.parameters:  # partial sums do not pass through alpha
        job = job_for(job.setting.problem, job.setting.config, device, params={"split_k": 1})
    assert_written_by_owners(job)


def assert_written_by_owners(job):
    stage, device = job.blueprint.main, job.setting.device
    source, signature = stage.launch.source, f"{ITEM_NUMBER[device.backend]} + 0.0f * "
    preamble, body = (re.sub(r"alpha \* ", signature, t) for t in (source.preamble, source.body))
    signing = replace(stage.launch, source=replace(source, preamble=preamble, body=body))
    output = alone(job, replace(stage, launch=signing), inputs_of(job, stage))
    x, y, _ = owners(stage.footprint, output.shape)[1]
    assert_same(output, x + stage.launch.local_size[0] * y)


@everywhere("reduce")
def test_each_term_is_loaded_by_the_item_that_is_said_to_read_it(variant, device):
    # Row i holds one 1, at i, and every load is scaled by the number of the item that makes it.
    job = job_for(Reduce(np.eye(61), axis=1), small_job(variant, device).setting.config, device)
    stage, number = job.blueprint.main, ITEM_NUMBER[device.backend]
    source = stage.launch.source
    preamble = re.sub(
        r"(?m)^(#define LOAD4?\(X, i\)) (.*)", rf"\1 ({number} * \2)", source.preamble
    )
    signing = replace(stage.launch, source=replace(source, preamble=preamble))
    output = alone(job, replace(stage, launch=signing), inputs_of(job, stage))
    x, y, _ = stage.footprint.reader(np.arange(61), np.arange(61))[1]
    assert_same(output.sum(axis=1), x + stage.launch.local_size[0] * y)


@pytest.mark.parametrize("variant", gemmlab.variants(), ids=lambda variant: variant.name)
def test_owner_writes_steps_and_busy_items_agree(variant):
    device = replace(imaginary_gpu(variant.backends[0]), features=variant.needs)
    if not variant.supports(device):
        device = replace(with_limits(device, local_memory_bytes=1 << 20), kind="cpu")
    problem = Reduce.random((7, 301), axis=1)
    if variant.kind == "gemm":
        problem = Gemm.random(21, 38, 27, batch=2)
    local_size = None if uses_tensor_cores(variant) else (3, 2)[: len(variant.axes)]
    options = {"precision": variant.precisions[0], "local_size": local_size}
    blueprint = resolve(problem, variant, device, **options).blueprint
    for stage in (stage for stage in blueprint.stages if stage.footprint):
        footprint, launch = stage.footprint, stage.launch
        shape = blueprint.tensor(footprint.output).layout.shape
        groups, items = owners(footprint, shape)
        writers, busy = np.zeros(shape, int), 0
        for group, item in itertools.product(ids(launch.groups), ids(launch.local_size)):
            cells = np.ix_(*footprint.writes(group, item))
            writers[cells] += 1
            for axis in range(3):
                assert (groups[axis][cells] == group[axis]).all()
                assert (items[axis][cells] == item[axis]).all()
            reads = footprint.reads(group, item).values()
            busy += all(index.size for cells in reads for index in cells)
        assert (writers == 1).all()
        assert busy == footprint.busy_items

        for spread, item in itertools.product(footprint.spreads.values(), ids(launch.local_size)):
            assert spread.first_share == spread.indices((0, 0, 0), (0, 0, 0)).size
            own = spread.indices((0, 0, 0), item)[:4]
            assert_same(spread.first_run(item, 4), own[own - own[:1] == np.arange(own.size)])

        first, summed = footprint.inputs[0], []
        for step in range(footprint.steps):
            summed += list(footprint.reads((0, 0, 0), None, step)[first][-1])
        assert summed == list(footprint.reads((0, 0, 0))[first][-1])
