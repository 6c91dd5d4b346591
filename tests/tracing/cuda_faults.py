"""Small CUDA kernels, right and wrong. `benchmarks/sanitizer.py` puts them to compute-sanitizer.

Two blocks of 64 threads are to write `y`. In a body, `|` is a barrier.
"""

import numpy as np

from gemmlab import Call, custom

BLOCKS, THREADS = 2, 64
HEAD = """#include <cooperative_groups.h>
#include <cuda_fp16.h>
namespace cg = cooperative_groups;
struct Pair { char tag; double value; };
__device__ float fetch(const float *from, int j) { return from[j]; }
__global__ void each(const float *x, float *y, int *n) {
int me = threadIdx.x, i = blockIdx.x * 64 + me; __shared__ float s[64]; __shared__ int tally;
"""
_STEP = "float t = s[me + k]; __syncwarp(); s[me] += t; __syncwarp();"
_TILE = "auto tile = cg::tiled_partition<8>(cg::this_thread_block());"
_RAGGED = (
    "float v = y[i] = x[i]; if (me % 32 >= 20) return; "
    "for (int k = 16; k; k /= 2) { float w = __shfl_down_sync(~0u, v, k);"
)

RIGHT = [
    "s[me] = x[i]; | y[i] = s[63 - me];",
    "s[me] = x[i]; __syncwarp(); y[i] = s[me ^ 31];",
    f"{_TILE} s[me] = x[i]; tile.sync(); y[i] = s[me ^ 7];",
    f"{_TILE} if (me < 8) tile.sync(); s[me] = x[i]; __syncwarp(); y[i] = s[me ^ 9];",
    "s[me] = x[i]; y[i] = 0; if (me < 5) { __syncwarp(31); y[i] = s[4 - me]; }",
    f"s[me] = x[i]; | if (me < 32) for (int k = 32; k; k /= 2) {{ {_STEP} }} | y[i] = s[0];",
    "y[i] = x[i]; if (!me) s[0] = 0; | atomicAdd((half2 *)s, __float2half2_rn(1));",
    "unsigned odd = __ballot_sync(~0u, me & 1); y[i] = me & 1 ? __shfl_sync(odd, x[i], 1) : 0;",
    "if (me == 0) tally = 0; | atomicAdd(&tally, 1); | y[i] = tally; atomicAdd(n, 1);",
    "y[i] = 0; if (me >= 32) return; s[me] = x[i]; | y[i] = s[31 - me];",
    "__shared__ Pair p[64]; p[me].tag = 1; p[me].value = x[i]; Pair own = p[me]; y[i] = own.value;",
    "if (me % 4 == 0) *(float4 *)(y + i) = make_float4(x[i], 1, 2, 3);",
    "float sum; for (int k = 0; k < 3; k++) sum = k ? sum + x[k] : 0; y[i] = sum;",
    "for (int k = 0; k < 4; k++) { if (me & 1) continue; s[me] = k; } | y[i] = s[me & ~1];",
    f"{_RAGGED} if (me % 32 + k < 20) v += w; }} if (me % 32 == 0) y[i] = v;",
    f"{_RAGGED} v = w; }}",
    "float top; for (int k = 0; k < 3; k++) top = k ? fmaxf(top, x[k]) : x[0]; y[i] = top;",
    "struct One { float x = 1; }; One a; dim3 b; int k; k = 1; y[i] = x[i] * a.x * b.x * k;",
]
#: The kind, the cause, the line of the body, and some words of the message.
WRONG = {
    "y[i] = x[i + 1];": (
        "overrun",
        "read",
        1,
        "thread (63, 0, 0) of block (1, 0, 0) reads outside",
    ),
    "y[i] = x[i];\ny[i + 128] = 0;": ("overrun", "write", 2, "y[128]"),
    "y[i] = x[threadIdx.x - 1];": ("overrun", "read", 1, "over 2 GiB away"),
    "y[i] = fetch(x, i + 1);": ("overrun", "read", -2, "x[128]"),
    "y[i] = __half2float(((const half *)x)[2 * i + 2]);": ("overrun", "read", 1, "x[128]"),
    "y[i] = 0;\nif (!i) ((float4 *)y)[32] = make_float4(0, 0, 0, 0);": (
        "overrun",
        "write",
        2,
        "y[128]",
    ),
    "y[i] = x[i];\ns[me + 1] = x[i];": ("overrun", "index", 2, "index 64 of s, an array of 64"),
    "y[i] = x[i]; float *p = s;\np[me + 64] = 0;": ("overrun", "write", 2, "a shared array: s[64]"),
    "float own[4];\nfor (int k = 0; k <= n[0] + 4; k++) own[k] = x[k];\ny[i] = own[me % 4];": (
        "overrun",
        "index",
        2,
        "index 4 of own, an array of 4",
    ),
    "y[i] = x[i];\nfloat4 v = *(const float4 *)(x + 1); y[i] = v.x + v.y + v.z + v.w;": (
        "other",
        "misaligned",
        2,
        "16 bytes at x[1]",
    ),
    "s[me] = x[i];\ny[i] = s[63 - me];": ("race", "no barrier", 1, "barrier is missing"),
    "s[me] = x[i]; __syncwarp();\ny[i] = s[me ^ 32];": (
        "race",
        "no barrier",
        1,
        "barrier is missing",
    ),
    "s[me] = x[i]; | \ny[i] = s[63 - me];\ns[me] = 0;": ("race", "read-write", 2, "s["),
    "s[me] = x[i];\ny[i] = s[me ^ 1];": ("race", "warp", 1, "__syncwarp()"),
    f"{_TILE} s[me] = x[i]; tile.sync();\ny[i] = s[me ^ 8];": ("race", "warp", 1, "one warp"),
    "s[me] = x[i]; | volatile float *v = s; if (me < 32) {\nv[me] += v[me + 32];\n"
    "v[me] += v[me + 16];\nv[me] += v[me + 8]; } | y[i] = s[0];": (
        "race",
        "warp",
        3,
        "even with volatile",
    ),
    "if (me == 0) tally = 0;\natomicAdd(&tally, 1); | y[i] = tally;": (
        "race",
        "read-write",
        1,
        "a barrier is missing",
    ),
    "y[i] = x[i];\ny[i] += __shfl_down_sync(0xfffffff, x[i], 1);": (
        "other",
        "mask",
        2,
        "lane 28 of its warp, but the mask 0xfffffff leaves it out",
    ),
    "y[i] = x[i];\nif (i == 127) __syncwarp(0);": ("other", "mask", 2, "of block (1, 0, 0)"),
    **{
        f"{_RAGGED} v = {total}; }} if (me % 32 == 0) y[i] = v;": (
            "other",
            "absent lane",
            1,
            "thread (4, 0, 0) of block (0, 0, 0) shuffles from lane 20, which takes no part",
        )
        for total in ("v + w", "fmaxf(v, w)", "fminf(v, w)")
    },
    "y[i] = x[i]; if (me >= 16) return; __shfl_sync(0xffff, me, 16);\n"
    "y[i] += __shfl_sync(0xffff, me, 17);\n__shfl_sync(0xffff, me, 18);": (
        "other",
        "absent lane",
        2,
        "lane 17",
    ),
    "s[0] = x[i]; | y[i] = s[0];": ("race", "write-write", 1, "both write s[0]"),
    "if (me == 0) tally = 0; | \ntally++; | y[i] = tally;": (
        "race",
        "needs atomic",
        2,
        "atomicAdd",
    ),
    "y[i] = x[i];\nif (me == 0) n[0] += 1;": ("race", "needs atomic", 2, "n[0]"),
    "y[i] = x[i]; s[me] = 0;\nif (me < 32) { | s[me] = 1; }\n | ": (
        "divergence",
        "barrier",
        2,
        "waits on line",
    ),
    "if (me < 32) { | }\ny[i] = x[i];": (
        "divergence",
        "barrier",
        1,
        "only 32 of a block's 64 threads",
    ),
    "y[i] = 0;\nif (me >= 40) return;\ns[me] = x[i]; | y[i] = s[63 - me];": (
        "divergence",
        "barrier",
        2,
        "returns here",
    ),
    "if (me < 9) s[me] = x[i]; | \ny[i] = s[me];": ("unset", "local", 2, "shared memory starts"),
    "float sum;\nfor (int k = 0; k < 4; k++) sum += x[k];\ny[i] = sum;": (
        "unset",
        "private",
        1,
        "the variable sum",
    ),
    **dict.fromkeys(
        (
            "int v;\nv += me; y[i] = x[i]; atomicAdd(n, v);",
            "typedef float real; real v[2];\nv[0] = 0; y[i] = x[i] + v[me & 1];",
            "float v;\nv = fmaxf(v, x[i]); y[i] = v;",
            "float v;\nv = min(-x[i], v); y[i] = -v;",
        ),
        ("unset", "private", 1, "the variable v"),
    ),
    "if (i < 120) y[i] = x[i];": ("unset", "never", 1, "no thread writes 8 of the 128"),
}


def source_of(body):
    return HEAD + body.replace(" | ", " __syncthreads(); ") + "\n}\n"


def case(body):
    x, n = np.arange(1, 1 + BLOCKS * THREADS, dtype=np.float32), np.zeros(2, np.int32)
    kernel = custom(source_of(body), kind="call", grid=(BLOCKS,), local_size=THREADS)
    return Call({"x": x, "n": n}, expect={"y": x, "n": n}), kernel
