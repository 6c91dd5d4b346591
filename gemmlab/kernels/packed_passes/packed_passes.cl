// One pass over packed channels. Work-item (j, 0, q) makes output j of the PACK channels of group q:
//
//     Y[c,j] = X[c,j] + X[c, j + outputs] + X[c, j + 2*outputs] + ...
//
// The terms lie `outputs` apart, so that neighbouring items read neighbouring packs. The entry and
// middle passes have outputs = ceil(terms / 8). The final pass has 1, and writes channel c to Y[c].
//
//     buffer    X[c,i] at ((c/PACK)*pitch + i)*PACK + c%PACK
//     image     x = i%pitch, y = i/pitch, z = c/PACK, lane = c%4; a pack of 8 is two texels wide

// Each size is compiled in, or has FIXED_... = 0 and is passed at run time.
#define CHANNELS (FIXED_CHANNELS != 0 ? FIXED_CHANNELS : channels)
#define TERMS (FIXED_TERMS != 0 ? FIXED_TERMS : terms)
#define OUTPUTS (FIXED_OUTPUTS != 0 ? FIXED_OUTPUTS : outputs)
#define X_PITCH (FIXED_X_PITCH != 0 ? FIXED_X_PITCH : x_pitch)
#define Y_PITCH (FIXED_Y_PITCH != 0 ? FIXED_Y_PITCH : y_pitch)

#define QUADS ((PACK + 3) / 4)  // a pack of 1 uses only the first lane of its quad
#define ADDRESS(pitch, q, i, quad) (((q) * (pitch) + (i)) * PACK + 4 * (quad))
#define PLACE(pitch, q, i, quad) (int4)((i) % (pitch) * QUADS + (quad), (i) / (pitch), q, 0)

#if IMAGES
__constant sampler_t NEAREST = CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_CLAMP | CLK_FILTER_NEAREST;
#define SOURCE __read_only image3d_t
#define READ(q, i, quad) REAL4(read_imagef(X, NEAREST, PLACE(X_PITCH, q, i, quad)))
#elif PACK == 1
#define SOURCE __global const stored *restrict
#define READ(q, i, quad) (real4)(LOAD(X, ADDRESS(X_PITCH, q, i, quad)))
#else
#define SOURCE __global const stored *restrict
#define READ(q, i, quad) LOAD4(X, ADDRESS(X_PITCH, q, i, quad))
#endif

#if IMAGES && !FINAL_PASS
#pragma OPENCL EXTENSION cl_khr_3d_image_writes : enable
#define TARGET __write_only image3d_t
#else
#define TARGET __global float *restrict
#endif

KERNEL void packed_passes(int channels, int terms, int outputs, int x_pitch, int y_pitch,
                          float divisor, SOURCE X, TARGET Y) {
    const int j = get_global_id(0), q = get_global_id(2);
    if (j >= OUTPUTS || q * PACK >= CHANNELS) return;

    real4 totals[QUADS];
    UNROLL for (int quad = 0; quad < QUADS; quad++) totals[quad] = (real4)((real)IDENTITY);
    for (int i = j; i < TERMS; i += OUTPUTS) {
        UNROLL for (int quad = 0; quad < QUADS; quad++) {
            const real4 loaded = READ(q, i, quad);
            totals[quad] = JOIN4(totals[quad], loaded);
        }
    }

    UNROLL for (int quad = 0; quad < QUADS; quad++) {
        const float4 total = convert_float4(totals[quad]);
#if FINAL_PASS
        const float lanes[4] = {total.x, total.y, total.z, total.w};
        UNROLL for (int lane = 0; lane < 4; lane++) {
            const int c = q * PACK + 4 * quad + lane;
            if (lane < PACK && c < CHANNELS) Y[c] = FINISH(lanes[lane]);
        }
#elif IMAGES
        write_imagef(Y, PLACE(Y_PITCH, q, j, quad), total);
#elif PACK == 1
        Y[ADDRESS(Y_PITCH, q, j, quad)] = total.x;
#else
        *(__global float4 *)(Y + ADDRESS(Y_PITCH, q, j, quad)) = total;
#endif
    }
}
