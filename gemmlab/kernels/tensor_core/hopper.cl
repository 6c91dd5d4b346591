// Hopper's instructions, each behind a name.
//
// Some exist only for the target sm_90a, which the OpenCL compiler cannot be asked for. They are
// written behind SM_90A, which makes them comments at first. The host then takes the compiled
// PTX, changes its target, removes the marks, and loads it as a program binary.
#define SM_90A "//sm_90a "

#define LINE_BYTES 128  // one swizzled line of a box
#define MAP_BYTES 128   // one tensor map

// Tensor maps come as a parameter, since in global memory they need a fence that costs microseconds.
typedef struct { uint4 words[4 * MAP_BYTES / 16]; } __attribute__((aligned(64))) Maps;

INLINE float of_lane(float value, int lane) {
    asm("shfl.sync.idx.b32 %0, %0, %1, 31, 0xffffffff;" : "+f"(value) : "r"(lane));
    return value;
}

// Hopper's instructions take their operands from registers that a warp shares. The compiler uses those
// only where it sees that the lanes agree, as after these two, and else loops over the lanes.
INLINE uint uniform(uint same) {
    asm volatile("shfl.sync.idx.b32 %0, %0, 0, 31, 0xffffffff;" : "+r"(same));
    return same;
}
INLINE bool is_elected() {
    uint chosen;
    asm volatile("{\n .reg .pred one;\n elect.sync _|one, 0xffffffff;\n selp.u32 %0, 1, 0, one;\n }" : "=r"(chosen));
    return chosen;
}

// An mbarrier completes a phase after `arrivals` arrivals and all the bytes that it expects.
INLINE void mbarrier_init(uint mbarrier, uint arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" :: "r"(mbarrier), "r"(arrivals) : "memory");
}
INLINE void mbarrier_arrive(uint mbarrier) {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" :: "r"(mbarrier) : "memory");
}
INLINE void mbarrier_expect(uint mbarrier, uint bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;"
                 :: "r"(mbarrier), "r"(bytes) : "memory");
}
INLINE void mbarrier_wait(uint mbarrier, uint phase) {
    asm volatile("{\n .reg .pred done;\n"
                 "AGAIN: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;\n"
                 "@!done bra AGAIN;\n }" :: "r"(mbarrier), "r"(phase) : "memory");
}

// The copy engine (TMA) loads one box of a tensor into local memory, with zeros past its edges.
INLINE void prefetch_map(ulong map) { asm volatile("prefetch.tensormap [%0];" :: "l"(map) : "memory"); }
INLINE void load_box(uint to, ulong map, int byte, int line, int member, uint mbarrier) {
    asm volatile("cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes "
                 "[%0], [%1, {%2, %3, %4}], [%5];"
                 :: "r"(to), "l"(map), "r"(byte), "r"(line), "r"(member), "r"(mbarrier) : "memory");
}
#define FENCE_FOR_COPY_ENGINE() asm volatile("fence.proxy.async.shared::cta;" ::: "memory")

// A warp stores two 8 x 8 blocks of 16-bit cells, each transposed. Lanes 0 to 15 say where the lines go.
INLINE void store_transposed(uint line, uint first, uint second) {
    asm volatile("stmatrix.sync.aligned.m8n8.x2.trans.shared.b16 [%0], {%1, %2};"
                 :: "r"(line), "r"(first), "r"(second) : "memory");
}
#define WARPGROUP_BARRIER(warpgroup) asm volatile("bar.sync %0, 128;" :: "r"(1 + (warpgroup)) : "memory")
// A warpgroup gives up registers, or takes those that another gave up.
#define SET_REGISTERS(change, count) asm volatile(SM_90A "setmaxnreg." change ".sync.aligned.u32 %0;" :: "n"(count))

// How the tensor cores find a matrix in local memory: its start, the bytes between boxes of 64
// lines, the bytes between groups of 8 lines, and the 128-byte swizzle.
INLINE ulong descriptor(uint address, uint further) {
    const uint start = ((address & 0x3FFFF) >> 4 | (64 * LINE_BYTES >> 4) << 16) + (further >> 4);
    return start | (8UL * LINE_BYTES >> 4) << 32 | 1UL << 62;
}

// sums = a * b + (adds ? sums : 0), by a whole warpgroup, in the background. `b` is 64 columns, and
// both are 32 bytes deep. The host spells out the rows of `a`, and the lists of registers.
#define WGMMA(sums, a, b, adds)                                           \
    asm volatile(SM_90A "wgmma.mma_async.sync.aligned.m64" WGMMA_TAIL ";" \
                 : SUM_OPERANDS(sums) : "l"(b), "l"(a), "n"(adds))
#define WGMMA_FENCE() asm volatile(SM_90A "wgmma.fence.sync.aligned;" ::: "memory")
#define WGMMA_COMMIT() asm volatile(SM_90A "wgmma.commit_group.sync.aligned;" ::: "memory")
#define WGMMA_WAIT_FOR_ALL_BUT(count) asm volatile(SM_90A "wgmma.wait_group.sync.aligned %0;" :: "n"(count) : "memory")
// Keeps the compiler from touching the sums on the wrong side of this point.
#define PIN(sums) asm volatile("" : SUM_OPERANDS(sums) :: "memory")
