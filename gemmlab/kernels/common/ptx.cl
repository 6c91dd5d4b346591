// What the kernels with inline PTX share.

// The instructions take 32-bit addresses in local memory.
#define ADDRESS(pointer) ((uint)(ulong)(pointer))
#define PREFETCH(cache, pointer) asm volatile("prefetch.global." cache " [%0];" :: "l"((ulong)(pointer)))
#define WARP_BARRIER() asm volatile("bar.warp.sync 0xffffffff;" ::: "memory")

// Two values of 16 bits in a word, the first in the low bits.
INLINE uint packed(float low, float high) {
    uint pair;
    asm("{\n .reg .b16 low, high;\n"
        "cvt.rn." PAIR_TYPE ".f32 low, %1;\n cvt.rn." PAIR_TYPE ".f32 high, %2;\n"
        "mov.b32 %0, {low, high};\n }" : "=r"(pair) : "f"(low), "f"(high));
    return pair;
}
INLINE float2 unpacked_halves(uint pair) {
    float low, high;
    asm("{\n .reg .b16 low, high;\n mov.b32 {low, high}, %2;\n"
        "cvt.f32.f16 %0, low;\n cvt.f32.f16 %1, high;\n }" : "=f"(low), "=f"(high) : "r"(pair));
    return (float2)(low, high);
}
