// Between the scheduler, a kernel's library and the tracer. It needs no other header.
#pragma once

typedef decltype(sizeof 0) size_t;

struct uint3 {
    unsigned x, y, z;
};

struct GemmlabShared {
    const char *name;
    char *address;
    size_t bytes, element_bytes, rank, shape[4];
    int line;
    bool is_dynamic;  // then the launch gives its size, and its shape starts with 0
    const char *type;  // words that hold "T = " and the type of an element
};

// A library built with GEMMLAB_OBSERVED defines `gemmlab_observer`, which is told all this.
// A `site` is the return address of the call that the kernel made.
struct GemmlabObserver {
    // Each of `arguments` points to a value, which may be replaced.
    void (*on_launch)(void **arguments, const size_t *buffer_bytes, int count);
    // When the array is declared, which may be as the library loads, and at each later launch. The
    // first answer is its address, with a KiB to spare on each side.
    char *(*on_shared)(const GemmlabShared *array);
    bool (*on_block)(size_t block);  // false leaves the block out
    void (*on_resume)(int thread);
    void (*on_barrier)(void *site);
    void (*on_warp_sync)(unsigned mask, void *site);  // shuffles and votes too
    unsigned long long (*on_absent_lane)(int source, int line, void *site);  // gives its value
    void (*on_atomic)(void *address, int bytes, const char *name, void *site);
    void (*on_misaligned)(const void *address);  // just before it is used
    void (*on_exit)();
    void (*on_finish)();
};

struct GemmlabKernel {
    const GemmlabObserver *observer;
    void (*call)(void **parameters);
    GemmlabShared shared[256];
    size_t shared_count;
};

struct GemmlabLaunch {
    uint3 grid, block;
    void **parameters, **arguments;  // an argument may be a pointer inside a parameter
    const size_t *buffer_bytes;
    size_t count, dynamic_bytes;
    // What came of it: see `_error` in emulation.py.
    size_t static_bytes;
    const char *fault, *detail;
    size_t number;
    int line;
    uint3 at_block, at_thread;
};

// What a lane learns from the others of its mask.
struct GemmlabExchange {
    unsigned long long value;  // the source lane's
    unsigned lanes, nonzero, equal;
};

extern "C" {
extern const GemmlabObserver gemmlab_observer;
GemmlabShared *gemmlab_share(GemmlabKernel *kernel, GemmlabShared array);
// Gives the number of the block's threads whose predicate is true.
int gemmlab_barrier(bool predicate);
GemmlabExchange gemmlab_exchange(unsigned mask, unsigned long long value, int source, int line);
unsigned long long gemmlab_absent_lane(int source, int line);
unsigned gemmlab_active_lanes();
// What has just been copied here is NaN until the thread waits for the batch that it commits next.
void gemmlab_withhold(void *address, size_t bytes, int line);
// Fails if that is so of this address.
void gemmlab_require_arrived(const void *address);
void gemmlab_commit_copies();
void gemmlab_await_copies(size_t batches_left);
void gemmlab_atomic(void *address, int bytes, const char *name);
void gemmlab_check_alignment(const void *address, size_t bytes, const char *what, int line);
[[noreturn]] void gemmlab_end_thread();
[[noreturn]] void gemmlab_fail(const char *fault, const char *detail, size_t number, int line);
}
