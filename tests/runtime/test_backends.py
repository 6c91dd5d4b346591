import time
from dataclasses import replace

import numpy as np
import pytest

from gemmlab import CompileError, ConfigError, DeviceError
from gemmlab.languages.source import Source
from gemmlab.runtime.limits import check_limits
from gemmlab.runtime.messages import Execute, Sampling
from gemmlab.runtime.plan import Launch, Plan, Resource, Use
from gemmlab.runtime.subgroup_sizes import at_subgroup_sizes
from gemmlab.runtime.worker import worker_for
from tests.helpers import device_for
from tests.runtime.plans import assert_works, execute, ramp, statement_plan

IMAGE_KERNELS = {
    "opencl": """
        #pragma OPENCL EXTENSION cl_khr_3d_image_writes : enable
        __kernel void main_(__read_only image{n}d_t X, __write_only image{n}d_t Y) {{
            const int4 at = (int4)(get_global_id(0), get_global_id(1), get_global_id(2), 0);
            const float4 mark = (float4)(at.x + 8 * at.y + 64 * at.z) + (float4)(0, 1, 2, 3);
            write_imagef(Y, at.{axes}, read_imagef(X, at.{axes}) * 2 + mark);
        }}""",
    "opengl": """#version 430
        layout(local_size_x = 1) in;
        layout(binding = 0) uniform sampler{n}D X;
        layout(binding = 1) writeonly uniform image{n}D Y;
        void main() {{
            ivec3 at = ivec3(gl_GlobalInvocationID);
            vec4 mark = vec4(at.x + 8 * at.y + 64 * at.z) + vec4(0, 1, 2, 3);
            imageStore(Y, at.{axes}, texelFetch(X, at.{axes}, 0) * 2.0 + mark);
        }}""",
}


def image_plan(device, shape, dtype="float32", groups=None):
    n = len(shape) - 1
    axes = "xy" if n == 2 else "xyzw" if device.backend == "opencl" else "xyz"
    text = IMAGE_KERNELS["opencl" if device.backend == "opencl" else "opengl"]
    source = Source("images.src", "", text.format(n=n, axes=axes))
    x, y = Resource("X", dtype, shape, True, f"{shape}{dtype}"), Resource("Y", dtype, shape, True)
    arguments = {"X": Use("X"), "Y": Use("Y", writes=True)}
    groups = groups or (*x.extent, 1)[:3]
    return Plan((x, y), (Launch("copy", source, "main_", groups, (1, 1, 1), arguments),))


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("shape", [(3, 5, 4), (3, 5, 1), (2, 3, 5, 4), (2, 3, 5, 1)], ids=str)
def test_each_texel_and_lane_of_an_image_is_where_numpy_has_it(device, shape, dtype):
    data = np.arange(np.prod(shape)).reshape(shape).astype(dtype)
    plan = image_plan(device, shape, dtype)
    if (shape[-1], dtype) == (1, "float16") and "Portable Computing Language 3." in device.driver:
        with pytest.raises(ConfigError, match="single-lane half"):  # it would give garbage
            check_limits(plan, device)
        return
    outcome = execute(device, plan, lambda name: data)
    weights = (64, 8, 1, 1)[-len(shape) :]
    marks = sum(w * index for w, index in zip(weights, np.indices(shape), strict=True))
    np.testing.assert_array_equal(
        outcome.arrays["Y"], (2 * data + marks).astype(dtype), strict=True
    )


def test_an_output_starts_as_nan_in_every_run(device):
    assert_works(device)
    output = execute(device, statement_plan(device, "if (i != 5) Y[i] = X[i];")).arrays["Y"]
    assert list(np.flatnonzero(np.isnan(output))) == [5]

    ones = np.ones((3, 5, 4), np.float32)
    for rows in (3, 2):
        plan = image_plan(device, ones.shape, groups=(5, rows, 1))
        plan = replace(
            plan, resources=(replace(plan.resources[0], content_key="1"), plan.resources[1])
        )
        image = execute(device, plan, lambda name: ones).arrays["Y"]
        assert np.isnan(image).sum() == (3 - rows) * 5 * 4


def test_a_stage_sees_what_the_one_before_wrote(device):
    plan = statement_plan(device, "Y[i] = isnan(Y[i]) ? X[i] : Y[i] * 2;", stages=3)
    outcome = execute(device, plan, sampling=Sampling(least=3, most=3))
    np.testing.assert_array_equal(outcome.arrays["Y"], 4 * ramp(8))
    assert list(outcome.timing.stages) == ["stage 0", "stage 1", "stage 2"]
    assert len(outcome.timing.samples) == 3


def test_uploads_are_kept_but_not_without_bound(device):
    asked = []

    def upload(key):
        plan = statement_plan(device, "Y[i] = X[i] + number;", key=f"bounded {key}")
        outcome = execute(device, plan, lambda name: asked.append(key) or ramp(8) + key)
        np.testing.assert_array_equal(outcome.arrays["Y"], ramp(8) + key + 1)

    for key in (0, 1, 0, *range(2, 80), 79, 1):
        upload(key)
    assert asked == [*range(80), 1]


def test_an_untrusted_kernel_cannot_spoil_the_next_runs_input(device):
    plan = statement_plan(device, "Y[i] = X[i]; X[i] = -1.0f;", trusted=False)
    for _ in range(2):
        np.testing.assert_array_equal(execute(device, plan).arrays["Y"], ramp(8))
    assert_works(device)


def test_an_overrun_is_reported_and_the_damaged_worker_is_replaced(device):
    assert_works(device)
    damaged = worker_for(device).pid
    outcome = execute(device, statement_plan(device, "Y[i + number] = X[i];", number=3))
    assert "wrote 3 values past the end of Y" in outcome.faults[0]
    assert_works(device)
    assert worker_for(device).pid != damaged


@pytest.mark.parametrize("stray", ["Y[i + 8] = X[i + 8] * 2.0f;", "Y[i + 8] += 1.0f;"])
def test_an_overrun_is_seen_although_it_hands_on_a_guards_own_nan(device, stray):
    assert "8 values past the end of Y" in execute(device, statement_plan(device, stray)).faults[0]


def test_an_overrun_in_place_is_seen_after_a_run_that_only_wrote_that_array(device):
    assert_works(device)
    plan = statement_plan(device, "Y[i + 8] += 1.0f;")
    x, y = plan.resources
    plan = replace(plan, resources=(x, replace(y, content_key="in place", restored=True)))
    assert "8 values past the end of Y" in "".join(execute(device, plan).faults)


def test_an_underrun_is_reported_on_opencl(opencl):
    outcome = execute(opencl, statement_plan(opencl, "Y[i + number] = X[i];", number=-2))
    assert "wrote 2 values before the start of Y" in outcome.faults[0]


def test_a_compile_error_gives_the_line_and_keeps_the_worker(device):
    assert_works(device)
    pid, line = worker_for(device).pid, 3 if device.backend == "opencl" else 8
    with pytest.raises(CompileError, match=rf"test\.src:{line}\b.*nonsense"):
        execute(device, statement_plan(device, "Y[i] = nonsense;"))
    assert worker_for(device).pid == pid


def test_too_much_local_memory_is_refused_before_the_driver_aborts(opencl):
    floats = opencl.limits.local_memory_bytes * 2
    hoard = f"volatile __local float hoard[{floats}]; hoard[i] = X[i]; Y[i] = hoard[number];"
    with pytest.raises((ConfigError, CompileError), match=r"local memory|shared"):
        execute(opencl, statement_plan(opencl, hoard))
    assert_works(opencl)


def test_a_silent_gl_error_is_raised(opengl):
    """An image over the limit, which `check_limits` would have refused."""
    too_wide = (1, opengl.limits.max_image_2d[0] + 1, 1)
    plan = image_plan(opengl, too_wide)
    with pytest.raises(ConfigError):
        check_limits(plan, opengl)
    with pytest.raises(DeviceError, match="GL_INVALID_VALUE while allocating X"):
        execute(opengl, plan, lambda name: np.zeros(too_wide, np.float32))
    assert_works(opengl)


def test_too_many_groups_for_opengl_are_refused_rather_than_skipped(opengl):
    narrow = replace(opengl, limits=replace(opengl.limits, max_groups=(4, 4, 4)))
    with pytest.raises(ConfigError, match=r"8×1×1 workgroups.*allows 4×4×4"):
        execute(narrow, statement_plan(opengl, "Y[i] = X[i] + number;"))
    assert_works(opengl)


SPIN = "float x = X[i]; for (int t = 0; t < number; t++) x = sin(x) + 1.0f; Y[i] = x;"


def test_reported_times_fit_in_the_time_that_passed(device):
    plan, start = statement_plan(device, SPIN, number=50_000, stages=2), time.perf_counter()
    times = execute(device, plan, sampling=Sampling(2, 2)).timing
    passed = time.perf_counter() - start
    # The pass that times the stages may be a sample too, so the two are not added.
    for seconds in (times.samples, times.stages.values()):
        assert len(seconds) == 2
        assert 0 < min(seconds) < sum(seconds) < passed


def test_a_mistake_in_a_macro_is_told_at_one_plain_place(opencl):
    statement = "\n#define TWICE(x) (nonsense * x)\nY[i] = TWICE(X[i]);"
    with pytest.raises(CompileError, match=r"test\.src:5:\d+: [^<>]*nonsense"):
        execute(opencl, statement_plan(opencl, statement))


def test_opencl_can_be_kept_from_optimising(on_a_cpu, opencl):
    plan = statement_plan(opencl, "\n#ifdef __OPTIMIZE__\nY[i] = 1;\n#else\nY[i] = 0;\n#endif\n")
    (launch,) = plan.launches
    plain = replace(launch, source=replace(launch.source, is_optimized=False))
    assert not execute(opencl, replace(plan, launches=(plain,))).arrays["Y"].any()


def test_lavapipe_runs_at_each_subgroup_size(on_a_cpu, vulkan):
    (launch,) = (plan := statement_plan(vulkan, "Y[i] = subgroupAdd(1.0);")).launches
    header = "#version 450\n#extension GL_KHR_shader_subgroup_arithmetic : require"
    text = launch.source.body.replace("#version 430", header).replace("_x = 1)", "_x = 64)")
    text = text.replace("Y[i] =", "Y[i % 8] =")
    launch = replace(launch, source=Source("sum", "", text), groups=(1, 1, 1))
    found = {
        device.limits.subgroup_size: execute(
            device, replace(plan, launches=(launch,)), worker=worker
        ).arrays["Y"][0]
        for device, worker in at_subgroup_sizes("vulkan")
    }
    assert found == {4: 4, 8: 8, 16: 16}


def test_vulkans_float_atomics_work_or_are_refused_by_name(vulkan):
    (launch,) = (plan := statement_plan(vulkan, "Y[i] = 1.0; atomicAdd(Y[i], X[i]);")).launches
    header = "#version 450\n#extension GL_EXT_shader_atomic_float : require"
    source = Source("atomic", "", launch.source.body.replace("#version 430", header))
    try:
        told = execute(vulkan, replace(plan, launches=(replace(launch, source=source),))).arrays
    except ConfigError as error:
        told = str(error)
    assert "Float32AtomicAdd" in told or list(told["Y"]) == list(ramp(8) + 1)


@pytest.mark.parametrize("backend", ["opengl", "vulkan"])
def test_a_loop_cut_short_by_the_driver_is_a_fault(backend):
    device = device_for(backend)
    count = "float n = 0.0; for (int t = 0; t < number; t++) n += 1.0; Y[i] = n;"
    outcome = execute(device, statement_plan(device, count, number=70_000))
    was_cut = outcome.arrays["Y"][0] != 70_000
    assert was_cut == bool(device.limits.loop_cap) == ("loop cap" in "".join(outcome.faults))
    assert not execute(device, statement_plan(device, count, number=10)).faults


def test_what_a_set_up_wrote_can_be_passed_by_value(opencl):
    plan = statement_plan(opencl, "Y[i] = 2 * X[i];")
    text = """typedef struct { float cells[8]; } Eight;
        __kernel void main_(Eight y, __global float *Z) { Z[get_global_id(0)] = y.cells[7]; }"""
    setup = replace(plan.launches[0], is_setup=True)
    arguments = {"y": Use("Y", by_value=True), "Z": Use("Z", writes=True)}
    taking = replace(plan.launches[0], source=Source("test.cl", "", text), arguments=arguments)
    resources = (*plan.resources, Resource("Z", "float32", (8,)))
    request = Execute(opencl, Plan(resources, (setup, taking)), ("Z",), Sampling(cache="cold"))
    outcome = worker_for(opencl).execute(request, lambda name: ramp(8), 60, None)
    assert list(outcome.arrays["Z"]) == [14] * 8
