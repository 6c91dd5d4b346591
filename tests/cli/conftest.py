import json
from dataclasses import dataclass

import pytest

from gemmlab.cli import main


@dataclass
class Done:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Run a command line, split at spaces, in this process and in an empty folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "200")

    def run(line, *more):
        with pytest.raises(SystemExit) as ended:
            main([*line.split(), *more])
        return Done(ended.value.code, *capsys.readouterr())

    return run


KERNEL = """// Très simple.
__kernel void gemm(int M, int N, int K, __global const float *A, __global const float *B,
                   __global float *C) {
    const int n = get_global_id(0), m = get_global_id(1);
    if (m >= M || n >= N) return;
    float sum = 0;
    for (int k = 0; k < K - SHORT; k++) sum += A[m * K + k] * B[k * N + n];
    C[m * N + n] = sum;
}
"""
SHADER = """#version 430
layout(local_size_x = 8, local_size_y = 8) in;
uniform int M, N, K;
layout(std430, binding = 0) buffer Left { float A[]; };
layout(std430, binding = 1) buffer Right { float B[]; };
layout(std430, binding = 2) buffer Result { float C[]; };
void main() {
    int n = int(gl_GlobalInvocationID.x), m = int(gl_GlobalInvocationID.y);
    if (m >= M || n >= N) return;
    float sum = 0.0;
    for (int k = 0; k < K - SHORT; k++) sum += A[m * K + k] * B[k * N + n];
    C[m * N + n] = sum;
}
"""


@pytest.fixture
def kernel_files(tmp_path):
    """mine.cl and mine.comp as Notepad saves them. They are right where SHORT is 0."""
    for name, text in (("mine.cl", KERNEL), ("mine.comp", SHADER)):
        (tmp_path / name).write_text(text, "utf-8-sig", newline="\r\n")
