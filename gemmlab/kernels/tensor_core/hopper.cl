// Hopper's instructions, each behind a name.
//
// Some exist only for the target sm_90a, which the OpenCL compiler cannot be asked for. They are
// written behind SM_90A, which makes them comments at first. The host then takes the compiled
// PTX, changes its target, removes the marks, and loads it as a program binary.
#define SM_90A "//sm_90a "
#define TEXT(x) #x
#define TEXT_OF(x) TEXT(x)

#define DEPTH 64       // halves in one swizzled row of 128 bytes
#define MAP_BYTES 128  // one tensor map

// The instructions take 32-bit addresses in local memory.
#define ADDRESS(pointer) ((uint)(ulong)(pointer))

// A barrier in local memory opens after `arrivals` arrivals and all the bytes announced.
// It then starts again, and its phase flips.
INLINE void gate_init(uint gate, uint arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" :: "r"(gate), "r"(arrivals) : "memory");
}
INLINE void gate_arrive(uint gate) {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" :: "r"(gate) : "memory");
}
INLINE void gate_announce(uint gate, uint bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;"
                 :: "r"(gate), "r"(bytes) : "memory");
}
INLINE void gate_wait(uint gate, uint phase) {
    asm volatile("{\n .reg .pred opened;\n"
                 "AGAIN: mbarrier.try_wait.parity.shared::cta.b64 opened, [%0], %1;\n"
                 "@!opened bra AGAIN;\n }" :: "r"(gate), "r"(phase) : "memory");
}

// The copy engine brings one box of a tensor into local memory, with zeros past the tensor's edges.
INLINE void use_map(ulong map) {
    asm volatile("fence.proxy.tensormap::generic.acquire.gpu [%0], 128;" :: "l"(map) : "memory");
}
INLINE void copy_box(uint to, ulong map, int column, int row, int member, uint gate) {
    asm volatile("cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes "
                 "[%0], [%1, {%2, %3, %4}], [%5];"
                 :: "r"(to), "l"(map), "r"(column), "r"(row), "r"(member), "r"(gate) : "memory");
}

// And the other way, leaving out what lies past the edges. The box may be reused once it is read.
INLINE void send_box(uint from, ulong map, int column, int row, int member) {
    asm volatile("cp.async.bulk.tensor.3d.global.shared::cta.bulk_group [%0, {%2, %3, %4}], [%1];\n"
                 "cp.async.bulk.commit_group;"
                 :: "l"(map), "r"(from), "r"(column), "r"(row), "r"(member) : "memory");
}
#define WAIT_UNTIL_SENT_BUT(count) asm volatile("cp.async.bulk.wait_group.read " #count ";" ::: "memory")
#define SHOW_TO_COPY_ENGINE() asm volatile("fence.proxy.async.shared::cta;" ::: "memory")
#define WARP_BARRIER() asm volatile("bar.warp.sync 0xffffffff;" ::: "memory")

// A tile in local memory as the tensor cores want it told: its start, the bytes between boxes,
// the 1024 bytes between groups of 8 rows, and the 128-byte swizzle.
INLINE ulong tile_at(uint address, uint box_bytes) {
    return (address & 0x3FFFF) >> 4 | box_bytes >> 4 << 16 | (1024UL >> 4) << 32 | 1UL << 62;
}

#if B_TRANSPOSED
// sums += a (64 x 16) * b (16 x COLUMNS, column-major), by a whole warpgroup, in the background.
#else
// sums += a (64 x 16) * b (16 x COLUMNS, row-major), by a whole warpgroup, in the background.
#endif
// The host spells out the lists of registers.
#define MULTIPLY(sums, a, b)                                                                   \
    asm volatile(SM_90A "wgmma.mma_async.sync.aligned.m64n" TEXT_OF(COLUMNS) "k16.f32.f16.f16 " \
#if A_TRANSPOSED
#if B_TRANSPOSED
                 SUM_LIST ", " TILE_LIST ", 1, 1, 1, 1, 0;" : SUM_OPERANDS(sums) : "l"(a), "l"(b))
#else
                 SUM_LIST ", " TILE_LIST ", 1, 1, 1, 1, 1;" : SUM_OPERANDS(sums) : "l"(a), "l"(b))
#endif
#else
#if B_TRANSPOSED
                 SUM_LIST ", " TILE_LIST ", 1, 1, 1, 0, 0;" : SUM_OPERANDS(sums) : "l"(a), "l"(b))
#else
                 SUM_LIST ", " TILE_LIST ", 1, 1, 1, 0, 1;" : SUM_OPERANDS(sums) : "l"(a), "l"(b))
#endif
#endif
#define BEGIN_BATCH() asm volatile(SM_90A "wgmma.fence.sync.aligned;" ::: "memory")
#define END_BATCH() asm volatile(SM_90A "wgmma.commit_group.sync.aligned;" ::: "memory")
#define WAIT_FOR_ALL_BUT(count) asm volatile(SM_90A "wgmma.wait_group.sync.aligned " #count ";" ::: "memory")
// Keeps the compiler from touching the sums on the wrong side of this point.
#define PIN(sums) asm volatile("" : SUM_OPERANDS(sums) :: "memory")

INLINE void store_two_halves(uint to, float low, float high) {
    asm volatile("{\n .reg .b32 pair;\n cvt.rn.f16x2.f32 pair, %2, %1;\n st.shared.b32 [%0], pair;\n }"
                 :: "r"(to), "f"(low), "f"(high) : "memory");
}
