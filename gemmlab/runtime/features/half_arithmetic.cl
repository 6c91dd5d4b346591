// In half, 2048 + 1 is 2048 again.
#pragma OPENCL EXTENSION cl_khr_fp16 : enable

__kernel void probe(int one, __global float *result) {
    const half4 step = convert_half4((float4)(one));
    half4 sum = (half4)(2040.0h);
    for (int turn = 0; turn < 16 * one; turn++) sum = step * step + sum;
    if (get_global_id(0) == 0) result[0] = convert_float4(sum).w == 2048.0f;
}
