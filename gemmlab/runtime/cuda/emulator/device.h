// CUDA's device language in plain C++. It goes before every kernel.
#pragma once

#pragma GCC visibility push(default)
#include "scheduler.h"
#include "vectors.h"
#pragma GCC visibility pop

#define __CUDACC__ 1
#define __NVCC__ 1
#define __CUDA_ARCH__ 800
#define __CUDACC_VER_MAJOR__ 13
#define __CUDACC_VER_MINOR__ 0
#define CUDA_VERSION 13000
#define CUDART_VERSION 13000

#define __global__ inline  // so that only the entry is compiled
#define __device__
#define __host__
#define __constant__
#define __managed__
#define __grid_constant__
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __builtin_assume(condition) ((void)0)
// Inlined even in a traced build, so that an access belongs to the line that made the call.
#define GEMMLAB_INLINE inline __attribute__((always_inline))
#define GEMMLAB_LINE int line = __builtin_LINE()
#define GEMMLAB_IMPORT extern "C" __attribute__((visibility("default")))

GEMMLAB_IMPORT const uint3 threadIdx, blockIdx;
GEMMLAB_IMPORT const dim3 blockDim, gridDim;
constexpr int warpSize = 32;

GEMMLAB_IMPORT int printf(const char *, ...);
GEMMLAB_IMPORT void *memcpy(void *, const void *, size_t);
GEMMLAB_IMPORT void *memset(void *, int, size_t);
#ifdef NDEBUG
#define assert(...) ((void)0)
#else
#define assert(...) ((__VA_ARGS__) ? (void)0 : gemmlab_fail("assertion", #__VA_ARGS__, 0, __LINE__))
#endif
[[noreturn]] inline void gemmlab_refuse(const char *what, int line) { gemmlab_fail("refused", what, 0, line); }
[[noreturn]] inline void __trap(GEMMLAB_LINE) { gemmlab_fail("trap", "called __trap()", 0, line); }

#include "maths.h"
// It follows the maths, which it brings into `std`.
#include "../standard.h"

// NVRTC has this built in.
namespace std {
template <class T> class initializer_list {
    const T *first = nullptr;
    size_t count = 0;

public:
    constexpr initializer_list() = default;
    constexpr size_t size() const { return count; }
    constexpr const T *begin() const { return first; }
    constexpr const T *end() const { return first + count; }
};
}  // namespace std

namespace gemmlab {

// For a tracer, of a type that holds numbers and has no constructor: the size of its integers, or -1
// for floats. Vectors and fragments go by their member `x`. Any other type has 0.
template <class T> constexpr int number_bytes = 0;
template <class T> concept Plain = __is_trivially_constructible(T);
template <Plain T> requires Number<T> && requires(T v) { v / 2; }
constexpr int number_bytes<T> = requires(T v) { v % 2; } ? int(sizeof(T)) : -1;
template <Plain T> requires requires(T v) { v.__x; } constexpr int number_bytes<T> = -1;
template <Plain T> requires requires(T v) { v.x; } constexpr int number_bytes<T> = number_bytes<decltype(T::x)>;
template <class T, size_t N> constexpr int number_bytes<T[N]> = number_bytes<T>;

#ifdef GEMMLAB_OBSERVED
static GemmlabKernel kernel = {&gemmlab_observer};
#else
static GemmlabKernel kernel;
#endif

inline void launch_bounds(unsigned most, int = 0, int = 0) {
    if (blockDim.x * blockDim.y * blockDim.z > most) gemmlab_fail("launch bounds", nullptr, most, 0);
}

template <class T> struct Shape {
    static void describe(GemmlabShared &array) { array.element_bytes = sizeof(T), array.type = __PRETTY_FUNCTION__; }
};
template <class T, size_t N> struct Shape<T[N]> {
    static void describe(GemmlabShared &array) {
        if (array.rank < 4) array.shape[array.rank++] = N;
        else array.shape[3] *= N;
        Shape<T>::describe(array);
    }
};

template <class T> T &shared(const char *name, int line, bool is_dynamic) {
    GemmlabShared array = {name, nullptr, is_dynamic ? 0 : sizeof(T), 0, 0, {}, line, is_dynamic};
    Shape<T>::describe(array);
    if (is_dynamic) array.shape[0] = 0;
    return *(T *)gemmlab_share(&kernel, array)->address;
}

// Each argument is copied from where the launch has it, which need not be aligned.
template <class T> __attribute__((no_sanitize("thread"))) T argument(const void *value) {
    alignas(T) char bytes[sizeof(T)];
    __builtin_memcpy(bytes, value, sizeof(T));
    return *(T *)bytes;
}

// Braces evaluate their arguments in order, which a call does not.
template <auto Entry, class... Parameters> struct Call {
    Call(Parameters... arguments) { Entry(arguments...); }
};

template <auto Entry, class... Parameters> GemmlabKernel *enter(void (*)(Parameters...), size_t *sizes) {
    ((*sizes++ = sizeof(Parameters)), ...);
    kernel.call = [](void **values) { Call<Entry, Parameters...>{argument<Parameters>(*values++)...}; };
    return &kernel;
}

}  // namespace gemmlab

// See host_text.py.
#define GEMMLAB_PASTE(a, b) a##b
#define GEMMLAB_STRUCT(name) GEMMLAB_PASTE(gemmlab_shared_, name)
#define GEMMLAB_SHARED(S, name) static auto &name = gemmlab::shared<decltype(S::name)>(#name, __LINE__, false)
#define GEMMLAB_DYNAMIC_SHARED(S, name) \
    static auto *const name = gemmlab::shared<decltype(S::name)>(#name, __LINE__, true)
#define GEMMLAB_ENTRY(...)                                        \
    GEMMLAB_IMPORT GemmlabKernel *gemmlab_entry(size_t *sizes) {  \
        return gemmlab::enter<&__VA_ARGS__>(&__VA_ARGS__, sizes); \
    }

#include "memory.h"
#include "warps.h"
