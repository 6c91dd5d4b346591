// Barriers, shuffles and votes.
#pragma once

namespace gemmlab {

GEMMLAB_INLINE unsigned thread_rank() { return threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z); }
GEMMLAB_INLINE unsigned block_size() { return blockDim.x * blockDim.y * blockDim.z; }
GEMMLAB_INLINE int lane() { return thread_rank() % warpSize; }

template <class T> T shuffle(unsigned mask, T value, int source, int line) {
    unsigned long long words[(sizeof(T) + 7) / 8] = {};
    __builtin_memcpy(words, &value, sizeof(T));
    for (auto &word : words) {
        const GemmlabExchange got = gemmlab_exchange(mask, word, source, line);
        word = got.lanes >> source & 1 ? got.value : gemmlab_absent_lane(source, line);
    }
    __builtin_memcpy(&value, words, sizeof(T));
    return value;
}

// Over the lanes of the mask, in their order.
template <class T, class Combine> T fold(unsigned mask, T value, Combine combine, int line) {
    unsigned lanes = gemmlab_exchange(mask, 0, 0, line).lanes;
    T total = shuffle(mask, value, __builtin_ctz(lanes), line);
    while (lanes &= lanes - 1) total = combine(total, shuffle(mask, value, __builtin_ctz(lanes), line));
    return total;
}

}  // namespace gemmlab

GEMMLAB_INLINE void __syncthreads() { gemmlab_barrier(false); }
GEMMLAB_INLINE int __syncthreads_count(int predicate) { return gemmlab_barrier(predicate); }
GEMMLAB_INLINE int __syncthreads_or(int predicate) { return gemmlab_barrier(predicate) != 0; }
GEMMLAB_INLINE int __syncthreads_and(int predicate) { return gemmlab_barrier(!predicate) == 0; }
GEMMLAB_INLINE void __syncwarp(unsigned mask = ~0u, GEMMLAB_LINE) { gemmlab_exchange(mask, 0, 0, line); }
GEMMLAB_INLINE unsigned __activemask() { return gemmlab_active_lanes(); }

// A lane whose source is outside its own `width` lanes keeps its value.
template <class T> T __shfl_sync(unsigned mask, T value, int source, int width = warpSize, GEMMLAB_LINE) {
    return gemmlab::shuffle(mask, value, (gemmlab::lane() & -width) | (source & (width - 1)), line);
}
template <class T> T __shfl_up_sync(unsigned mask, T value, unsigned delta, int width = warpSize, GEMMLAB_LINE) {
    const int lane = gemmlab::lane(), source = lane - delta % warpSize;
    return gemmlab::shuffle(mask, value, source < (lane & -width) ? lane : source, line);
}
template <class T> T __shfl_down_sync(unsigned mask, T value, unsigned delta, int width = warpSize, GEMMLAB_LINE) {
    const int lane = gemmlab::lane(), source = lane + delta % warpSize;
    return gemmlab::shuffle(mask, value, source > (lane | (width - 1)) ? lane : source, line);
}
template <class T> T __shfl_xor_sync(unsigned mask, T value, int bits, int width = warpSize, GEMMLAB_LINE) {
    const int lane = gemmlab::lane(), source = lane ^ (bits & (warpSize - 1));
    return gemmlab::shuffle(mask, value, source > (lane | (width - 1)) ? lane : source, line);
}

inline unsigned __ballot_sync(unsigned mask, int predicate, GEMMLAB_LINE) {
    return gemmlab_exchange(mask, predicate != 0, 0, line).nonzero;
}
inline int __any_sync(unsigned mask, int predicate, GEMMLAB_LINE) { return __ballot_sync(mask, predicate, line) != 0; }
inline int __all_sync(unsigned mask, int predicate, GEMMLAB_LINE) { return __ballot_sync(mask, !predicate, line) == 0; }
template <class T> unsigned __match_any_sync(unsigned mask, T value, GEMMLAB_LINE) {
    unsigned long long word = 0;
    __builtin_memcpy(&word, &value, sizeof(T));
    return gemmlab_exchange(mask, word, -1, line).equal;
}

#define GEMMLAB_REDUCE(name, T, ...)                                                  \
    inline T __reduce_##name##_sync(unsigned mask, T value, GEMMLAB_LINE) {           \
        return gemmlab::fold(mask, value, [](T a, T b) { return __VA_ARGS__; }, line); \
    }
GEMMLAB_REDUCE(add, int, a + b) GEMMLAB_REDUCE(min, int, min(a, b)) GEMMLAB_REDUCE(max, int, max(a, b))
GEMMLAB_REDUCE(add, unsigned, a + b) GEMMLAB_REDUCE(min, unsigned, min(a, b)) GEMMLAB_REDUCE(max, unsigned, max(a, b))
GEMMLAB_REDUCE(and, unsigned, a & b) GEMMLAB_REDUCE(or, unsigned, a | b) GEMMLAB_REDUCE(xor, unsigned, a ^ b)
