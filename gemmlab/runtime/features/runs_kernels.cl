// PoCL lists its device even where it has no linker, and so can run nothing.

__kernel void probe(int one, __global float *result) {
    if (get_global_id(0) == 0) result[0] = one;
}
