"""CUDA as people paste it: kernels, templates and whole programs."""

import ml_dtypes
import numpy as np
import pytest

import gemmlab
from gemmlab import Call, CompileError, ConfigError, Gemm, custom
from gemmlab.runs.run import job_of
from tests.own_kernels import NAIVE

RAGGED = Gemm.random(21, 13, 9)
SUM = """
    int n = blockIdx.x * blockDim.x + threadIdx.x, m = blockIdx.y * blockDim.y + threadIdx.y;
    if (m >= M || n >= N) return;
    float sum = 0;
    for (int k = 0; k < K; k++) sum += (float)A[m * K + k] * (float)B[k * N + n];
    C[m * N + n] = sum;
"""
PLAIN = (
    f"__global__ void gemm(int M, int N, int K, const float *A, const float *B, float *C) {{{SUM}}}"
)
TILED = """
template <typename T, const int TILE, bool PAD = false>
__global__ void __launch_bounds__(TILE * TILE)
tiled(const T *__restrict__ A, const T *__restrict__ B, float *C, size_t M, int N, int K) {
    __shared__ float a[TILE][TILE + PAD], b[TILE][TILE];
    int x = threadIdx.x % TILE, y = threadIdx.x / TILE;
    int n = blockIdx.x * TILE + x, m = blockIdx.y * TILE + y;
    float sum = 0;
    for (int t = 0; t < K; t += TILE) {
        a[y][x] = m < M && t + x < K ? (float)A[m * K + t + x] : 0;
        b[y][x] = n < N && t + y < K ? (float)B[(t + y) * N + n] : 0;
        __syncthreads();
        for (int k = 0; k < TILE; k++) sum += a[y][k] * b[k][x];
        __syncthreads();
    }
    if (m < M && n < N) C[m * N + n] = sum;
}
"""
BY_TILES = {"grid": ("cdiv(N, TILE)", "cdiv(M, TILE)"), "local_size": ("TILE * TILE",)}
PROGRAM = f"""\
#include <iostream>
#include <vector>
#include <cublas_v2.h>
#include "device_launch_parameters.h"
#include "timer.h"
#define CHECK(call) \\
    if ((call) != cudaSuccess) {{ std::cerr << "failed }}" << '{{' << '"'; }}
using namespace std;
static cublasHandle_t handle; const int SCALE = 1; /* a comment
   that goes on */ vector<float> kept;
const std::string sum = "a name that the kernel has too";
struct Timer {{ cudaEvent_t start; Timer() {{ cudaEventCreate(&start); }} }};
struct Cell {{
  public:
    void print() const {{ cout << value; }}
    void save(ostream &to);
    explicit Cell(vector<float> all) : value{{all[0]}} {{ cout << value; }}
    __device__ Cell(float x) : value{{x}} {{}}
    __device__ float scaled() const {{ return value * SCALE; }}
    float value;
}};
__device__ float twice(cub::Thing x) {{ return 0; }}
namespace used {{ __device__ float twice(float x) {{ return 2 * x; }} }}
namespace unused {{ __device__ float on_device(cub::Thing x) {{ return 0; }} }}
typedef struct {{ cudaStream_t stream; }} Context;
namespace lab {{
int on_host() {{ return 1; }} __device__ float on_device(float x) {{ return Cell{{x}}.scaled(); }}
__global__ void other(float *x) {{ asm("trap;"); cub::WarpReduce<float> r; }}
extern "C" {{
__global__ void product(int M, int N, int K, const float *A, const float *B, float *C) {{
{SUM.replace("= sum;", "= used::twice(on_device(sum)) / 2;")}}}
}}
}}
int main() {{
    printf("a string \\
        of two lines; }}");
#pragma omp parallel for
    for (int i = 0; i < 1'000; i++) CHECK(cudaMemcpy(a,
        b, 4,
        cudaMemcpyHostToDevice));
    lab::product<<<dim3(4, 4), dim3(8, 8)>>>(32, 32, 32, a, b, c);
}}
"""


def passes(problem, kernel, **options):
    run = gemmlab.run(problem, kernel, **options)
    assert run.check.ok, run.check
    assert run.config.backend == "cuda"
    return run


def test_a_plain_kernel_needs_no_options():
    passes(RAGGED, custom(PLAIN))


def test_a_whole_program_keeps_what_its_kernel_reaches_on_its_own_lines():
    body = gemmlab.run(RAGGED, mine := custom(PROGRAM, entry="product")).source.split("#line 1\n")[
        -1
    ]
    passes(RAGGED, mine)
    for line, written in zip(body.split("\n"), PROGRAM.split("\n"), strict=True):
        assert "blockIdx" not in written or line == written
    assert not any(word in body for word in ("main", "on_host", "cout", "Timer", "cub::", "omp"))


def test_an_error_is_on_its_line():
    broken = PROGRAM.replace("sum = 0", "sum = nothing")
    line = broken[: broken.index("nothing")].count("\n") + 1
    with pytest.raises(CompileError, match=rf"custom.cu:{line}"):
        gemmlab.run(RAGGED, custom(broken, entry="lab::product"))


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (
            "float same(float x) { return x; }\n" + PLAIN.replace("= sum", "= same(sum)"),
            "7: same is a host",
        ),
        ("struct Cell { float x; }\n" + PLAIN, "2: this kernel lies inside"),
        (PLAIN.replace("return;", "{ return;"), "1: this '{' is never closed"),
        (PLAIN.replace("return;", "return; }"), r"custom.cu:7"),
        (PLAIN.replace("int N,", "int N"), "is not one type and one name"),
    ],
    ids=["host function", "semicolon", "open brace", "closing brace", "comma"],
)
def test_a_mistake_is_not_blanked_with_the_host_code(source, message):
    with pytest.raises(CompileError, match=message):
        gemmlab.run(RAGGED, custom(source))


def test_a_missing_header_matters_only_if_the_kernel_may_need_it():
    with pytest.raises(CompileError, match=r"cannot find kernels\.cuh"):
        custom('#include "kernels.cuh"\nint main() { k<<<1, 1>>>(); }')
    with pytest.raises(CompileError, match=r"cannot find timer\.h"):
        custom(PROGRAM.replace("sum = 0", "sum = FROM_THE_HEADER"), entry="product")


def test_a_template_is_tuned_by_its_arguments():
    mine = custom(TILED, entry="tiled<float, TILE, true>", defines={"TILE": [4, 8]}, **BY_TILES)
    for tile in (4, 8):
        assert passes(RAGGED, mine, params={"TILE": tile}).config.local_size == (tile * tile, 1)
    assert "grid=(" in mine.recipe
    assert "launch" not in mine.recipe


@pytest.mark.parametrize(
    ("more", "options", "instance"),
    [
        ("", {"entry": "tiled<half, 2 * 4>"}, "tiled<half, 8, false>"),
        (
            "template __global__ void tiled<half, 4>(const half *, const half *, float *, "
            "size_t, int, int);",
            {},
            "tiled<half, 4, false>",
        ),
        ("", {"defines": {"T": "float", "TILE": 4, "PAD": 1}}, "tiled<float, 4, true>"),
        ("#define REAL float\n", {"entry": "tiled<REAL, 4>"}, "tiled<float, 4, false>"),
        (
            "void f() { const int S = 8; tiled<float, S / 2> <<<1, 1>>>(); }",
            {},
            "tiled<float, 4, false>",
        ),
    ],
)
def test_where_a_templates_arguments_come_from(more, options, instance):
    assert custom(TILED + more, **BY_TILES, **options).program.reading.entry.instance == instance


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        (None, "nothing gives T, TILE; write"),
        ("tiled<float, TILE>", "names TILE, which has no value"),
        ("tiled<float, 4, 1, 1>", "gives 4 template arguments"),
        ("tiled<float, 4", "is no kernel's name"),
        ("tile<float, 4>", "no kernel named tile<float, 4> .it has tiled"),
    ],
)
def test_a_template_that_is_named_wrongly(entry, message):
    with pytest.raises(CompileError, match=message):
        custom(TILED, entry=entry)


@pytest.mark.parametrize(("real", "precision"), [("half", "mixed"), ("__nv_bfloat16", "bf16")])
def test_narrow_operands(real, precision):
    mine = custom(TILED, entry=f"tiled<{real}, 4>", **BY_TILES)
    assert passes(RAGGED, mine).config.precision == precision


def test_a_tunable_that_would_not_be_what_it_says_is_refused():
    overruled = custom(TILED, entry="tiled<float, 4>", defines={"TILE": [4, 8]}, **BY_TILES)
    with pytest.raises(CompileError, match="entry sets TILE to 4"):
        gemmlab.run(RAGGED, overruled, params={"TILE": 8})
    typed = custom(TILED, defines={"T": ["float", "half"], "TILE": 4}, **BY_TILES)
    with pytest.raises(ConfigError, match="make A float16, which is another precision"):
        gemmlab.run(RAGGED, typed, params={"T": "half"})


def test_a_programs_constant_sizes_can_follow_the_problem():
    source = (
        f"constexpr int M = 1024, N = M, K = 2 * (M);\n{PLAIN.replace('int M, int N, int K, ', '')}"
    )
    passes(RAGGED, custom(source, constants={"M": "M", "N": "N", "K": "K"}))


def test_sizes_in_constant_memory():
    passes(
        RAGGED, custom("__constant__ int M, N, K;\n" + PLAIN.replace("int M, int N, int K, ", ""))
    )


def test_what_a_kernel_takes_of_the_standard_library():
    head = "using namespace std;\nusing std::vector;\n"
    start = "float vector = numeric_limits<float>::min(), sum = 0 * vector"
    passes(RAGGED, custom(head + PLAIN.replace("float sum = 0", start)))


def test_matrices_as_structs_with_a_pointer():
    source = f"""
    typedef struct {{ int width; int height; float *elements; }} Matrix;
    __global__ void product(const Matrix a, const Matrix b, Matrix c) {{
        int M = a.height, N = b.width, K = a.width;
        float *A = a.elements, *B = b.elements, *C = c.elements; {SUM} }}"""
    passes(RAGGED, custom(source, arguments={"a.height": "M", "a.width": "K", "b.width": "N"}))


def test_parameters_of_every_type_and_constant_memory():
    source = """
    enum class Mode : short { off, on };
    struct alignas(16) Pair { char tag; double x; float3 v; bool flag; };
    using Count = unsigned long long;
    __constant__ float weights[2][2], fixed = 5;
    __global__ void all(double *out, bool yes, Pair p, float3 v, int2 w, __half h, Count c,
                        __nv_bfloat16 b, Mode mode, std::size_t z, uint8_t u) {
        double seen[] = {(double)yes, (double)p.tag, p.x, p.v.z, (double)p.flag, v.z, (double)w.y,
                         (float)h, (double)c, (float)b, (double)(short)mode, (double)z, (double)u,
                         weights[1][0], fixed};
        out[threadIdx.x] = seen[threadIdx.x];
    }"""
    numbers = {"yes": True, "tag": -2, "x": 0.1, "p.v": (1, 2, 3), "flag": 1, "v": (4, 5, 6)}
    numbers |= {"w": (7, 8), "h": 0.5, "c": 2**40, "b": 1.5, "mode": 1, "z": 2**33, "u": 200}
    seen = np.array([1, -2, 0.1, 3, 1, 6, 8, 0.5, 2**40, 1.5, 1, 2**33, 200, 30, 5])
    call = Call({**numbers, "weights": np.float32([[10, 20], [30, 40]])}, expect={"out": seen})
    run = passes(call, custom(source, kind="call", grid=(1,), local_size=(15,)))
    assert run.output.tolist() == seen.tolist()


def test_dynamic_shared_memory_is_sized_in_elements():
    source = """
    template <class T> __global__ void reverse(T *y, const T *x) {
        extern __shared__ __align__(16) T held[];
        for (int i = threadIdx.x; i < 64; i += blockDim.x) held[i] = x[i];
        __syncthreads();
        for (int i = threadIdx.x; i < 64; i += blockDim.x) y[i] = held[63 - i];
    }"""
    x = np.arange(64).astype(ml_dtypes.bfloat16)
    options = {"entry": "reverse<__nv_bfloat16>", "kind": "call", "grid": (1,), "local_size": (32,)}
    mine = custom(source, arguments={"held": 64}, **options)
    run = passes(Call({"x": x}, expect={"y": x[::-1]}), mine)
    assert job_of(run).plan.launches[0].local_memory_bytes == 128


def test_the_architecture_is_the_devices():
    source = f"#if __CUDA_ARCH__ < 500\n#error old\n#else\n{PLAIN}\n#endif"
    passes(RAGGED, custom(source))


def test_grid_serves_every_language():

    mine = custom(NAIVE["opencl"], grid=("cdiv(N, LOCAL_X)", "cdiv(M, LOCAL_Y)"))
    assert gemmlab.run(RAGGED, mine, local_size=(4, 2)).check.ok
    with pytest.raises(ConfigError, match="give one or the other"):
        custom(NAIVE["opencl"], grid=(1,), launch=(1,))
    with pytest.raises(ConfigError, match="'N / 2' in grid"):
        gemmlab.run(RAGGED, custom(NAIVE["opencl"], grid=("N / 2", "M")))


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("%%writefile mm.cu\n", ""),
        ("\n%%cuda\n", "\n!nvcc mm.cu\n!./a.out\n"),
        ("```cpp\n", "\n```"),
    ],
)
def test_what_a_notebook_or_a_page_puts_around_a_kernel_is_passed_over(before, after):
    wrapped, plain = (custom(text).name for text in (before + PLAIN + after, PLAIN))
    assert wrapped == plain


def test_matrices_may_be_named_as_sizes_are():
    mine = custom("__global__ void k(float *M, float *N, float *P, int Width) {}")
    given = {slot.name: name for slot, name in mine.match.bound.items()}
    assert given == {"M": "A", "N": "B", "P": "C", "Width": "K"}


@pytest.mark.parametrize("stated", ["constexpr unsigned int TILE{4U};", "int const TILE = 4;"])
def test_a_launch_gives_template_arguments_however_its_constants_are_written(stated):
    host = f"void host() {{ {stated} tiled<float, TILE><<<1, 1>>>(); }}"
    assert custom(TILED + host, **BY_TILES).default_local_size[0] == 16


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (f"import torch\nsource = '''{PLAIN}'''", "is Python"),
        (PLAIN.replace("float sum", "at::Half sum"), "custom.cu:4: at::Half needs PyTorch"),
        ("__global__ void sum(const float *a, float *c, int n) {}", 'say kind="reduce"'),
        (PLAIN.replace("float *C", "float **C"), "C is an array of pointers"),
    ],
)
def test_a_refusal_tells_the_way_on(source, words):
    with pytest.raises(CompileError, match=words):
        custom(source)


@pytest.mark.parametrize(
    "head",
    [
        "__global__ void add(const float *x, const float *bias, float *y) { int i = threadIdx.x;",
        "__kernel void add(__global float *x, __global float *bias, __global float *y) {"
        "int i = get_global_id(0);",
    ],
)
def test_a_pointer_may_be_null(head):
    x = np.arange(4, dtype="f4")
    source = head + "y[i] = x[i] + (bias ? bias[i] : 7); }"
    mine = custom(source, kind="call", grid=(1,), local_size=4, arguments={"bias": None})
    assert gemmlab.run(Call({"x": x}, expect={"y": x + 7}), mine).check.status == "pass"


def test_a_launch_over_row_length_makes_a_reduction():
    source = "__global__ void sum(const float *a, float *c, int n) {}"
    assert custom(source, grid=("cdiv(row_length, 64)",)).kind == "reduce"


def test_a_read_of_a_copy_that_is_still_on_its_way_is_named():
    source = """__global__ void flip(const float *x, float *y) {
        __shared__ float s[32];
        __pipeline_memcpy_async(s + threadIdx.x, x + threadIdx.x, 4);
        __pipeline_commit(); __syncthreads(); __pipeline_wait_prior(0);
        y[threadIdx.x] = s[31 - threadIdx.x]; }"""
    x = np.arange(32, dtype="f4")
    mine = custom(source, kind="call", grid=(1,), local_size=32)
    told = str(gemmlab.run(Call({"x": x}, expect={"y": x[::-1]}), mine))
    assert "custom.cu:3: thread (0, 0, 0) of block (0, 0, 0) reads the target" in told


def test_what_only_a_gpu_runs_is_refused_where_it_is_used():
    source = "#include <cub/cub.cuh>\n" + PLAIN.replace(
        "float sum", "cub::WarpReduce<int> *p; float sum"
    )
    emulation = next(each for each in gemmlab.devices() if each.is_emulation)
    with pytest.raises(CompileError, match=r"(?s)custom\.cu:5\b.*NVRTC accepts"):
        gemmlab.run(RAGGED, custom(source), device=emulation)


RAISING = """int *bits = (int *)(CELL), old = *bits, seen;
do old = atomicCAS(bits, seen = old, __float_as_int(fmaxf(most, __int_as_float(old))));
while (old != seen);"""


@pytest.mark.parametrize(
    ("helper", "ending"),
    [
        ("", RAISING.replace("CELL", "Y + blockIdx.x")),
        (
            "__device__ void raise(float most, float *__restrict__ cell) {"
            + RAISING.replace("CELL", "cell")
            + "}",
            "raise(most, &Y[blockIdx.x]);",
        ),
    ],
    ids=["a pointer", "a function"],
)
def test_atomics_may_reach_the_result_by_another_name(helper, ending):
    source = f"""{helper}
    __global__ void largest(const float *X, float *Y, int rows, int row_length) {{
        float most = -INFINITY;
        for (int i = threadIdx.x; i < row_length; i += 32) {{
            most = fmaxf(most, X[blockIdx.x * row_length + i]);
        }}
        {ending}
    }}"""
    kernel = gemmlab.custom(source, grid=("rows",), local_size=32, op="max")
    run = gemmlab.run(gemmlab.Reduce.random((5, 100), op="max", axis=1), kernel)
    assert run.check.status == "pass", run


def test_atomics_on_shared_memory_leave_a_tree_a_tree():
    source = """
    __global__ void total(const float *X, float *Y, int rows, int row_length, int outputs) {
        __shared__ float sum;
        float *cell = Y + blockIdx.y * outputs + blockIdx.x, *shared = &sum;
        int i = blockIdx.x * blockDim.x + threadIdx.x;
        if (threadIdx.x == 0) sum = 0;
        __syncthreads();
        if (i < row_length) atomicAdd(shared, X[blockIdx.y * row_length + i]);
        __syncthreads();
        if (threadIdx.x == 0) *cell = sum;
    }"""
    run = gemmlab.run(gemmlab.Reduce.random((3, 500), axis=1), gemmlab.custom(source))
    assert (run.check.status, len(run.timing.stages)) == ("pass", 2)


def test_a_block_that_is_given_as_text_is_fixed_on_every_axis():
    source = "__global__ void ones(float *y) { y[threadIdx.x] = 1; }"
    kernel = custom(source, kind="call", grid=(1, 1), local_size=("32",))
    with pytest.raises(ConfigError, match="is 32×1 and not 32×4"):
        gemmlab.run(Call({}, expect={"y": np.ones(32)}), kernel, local_size=(32, 4))
