// Runs a grid on one thread of the host, block after block. Each CUDA thread is a fibre, which runs
// until it must wait for others: at a barrier for its block, or at a shuffle or vote for its warp.
#define _XOPEN_SOURCE 700
#define _DEFAULT_SOURCE
#define _DARWIN_C_SOURCE
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>

#include <vector>

#include "scheduler.h"

extern "C" {
uint3 threadIdx, blockIdx, blockDim, gridDim;
char *gemmlab_map(size_t bytes);
}

namespace {

constexpr int WARP = 32, MOST_THREADS = 1024;
constexpr size_t STACK_BYTES = 640 << 10;  // a thread may have 512 KiB of arrays
// A stray access faults in the margin of a mapping. Near a shared array it harms nothing.
constexpr size_t MARGIN_BYTES = 64 << 20, SHARED_ROOM = 512 << 10, SHARED_BAND = 1024;
constexpr int SIGNALS[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL};

enum State { NEW, READY, AT_BARRIER, AT_EXCHANGE, AT_ACTIVE_MASK, DONE };

struct Copy {  // an asynchronous one
    void *address;
    size_t bytes, batch;
    int line;
    char data[16];
};

struct Fibre {
    // Only the first switch needs ucontext, whose every switch is a system call.
    jmp_buf start, now;
    State state;
    uint3 index;
    unsigned mask;
    int source, line;
    unsigned long long value;
    GemmlabExchange result;
    std::vector<Copy> copies;
    size_t batches;
};

Fibre fibres[MOST_THREADS], *current;
int made, threads, live, votes, last_votes;
char *stacks, *dynamic_shared;
jmp_buf scheduler, failure;
GemmlabKernel *kernel;
GemmlabLaunch *launch;
const GemmlabObserver *observer;

void fibre_main() {
    if (!_setjmp(current->start)) _longjmp(scheduler, 1);
    kernel->call(launch->parameters);
    gemmlab_end_thread();
}

char *mapped(size_t bytes) {
    if (char *start = gemmlab_map(bytes)) return start;
    gemmlab_fail("limit", "the emulation has run out of addresses; raise `ulimit -v`", 0, 0);
}

void make_fibre(int number) {
    if (!stacks) stacks = mapped(MOST_THREADS * STACK_BYTES);
    ucontext_t context;
    getcontext(&context);
    context.uc_stack.ss_sp = stacks + number * STACK_BYTES;
    context.uc_stack.ss_size = STACK_BYTES - number % 64 * 576;  // apart in the cache's sets
    context.uc_link = nullptr;
    mprotect(context.uc_stack.ss_sp, 16384, PROT_NONE);
    makecontext(&context, fibre_main, 0);
    current = &fibres[number];
    if (!_setjmp(scheduler)) setcontext(&context);
}

void resume(Fibre &fibre) {
    current = &fibre;
    threadIdx = fibre.index;
    if (observer) observer->on_resume(&fibre - fibres);
    if (!_setjmp(scheduler)) _longjmp(fibre.state == NEW ? fibre.start : fibre.now, 1);
}

void wait(State state) {
    current->state = state;
    if (!_setjmp(current->now)) _longjmp(scheduler, 1);
}

template <class Test> unsigned lanes_where(const Fibre *warp, int count, Test test) {
    unsigned found = 0;
    for (int lane = 0; lane < count; lane++) found |= unsigned(test(warp[lane])) << lane;
    return found;
}

void exchange(Fibre *warp, int count, unsigned lanes) {
    const unsigned nonzero = lanes & lanes_where(warp, count, [](auto &f) { return f.value != 0; });
    for (int lane = 0; lane < count; lane++) {
        Fibre &fibre = warp[lane];
        if (!(lanes >> lane & 1)) continue;
        fibre.result = {0, lanes, nonzero, 0};
        if (fibre.source < 0) {
            const auto is_equal = [&](auto &other) { return other.value == fibre.value; };
            fibre.result.equal = lanes & lanes_where(warp, count, is_equal);
        } else if (lanes >> fibre.source & 1) {
            fibre.result.value = warp[fibre.source].value;
        }
        fibre.state = READY;
    }
}

// Lets go the lanes that all wait for one another. Those that have exited are not waited for.
bool release_lanes(Fibre *warp, int count) {
    const unsigned alive = lanes_where(warp, count, [](auto &f) { return f.state != DONE; });
    const Fibre *stuck = nullptr;
    unsigned waiting = 0;
    for (int lane = 0; lane < count; lane++) {
        const Fibre &fibre = warp[lane];
        if (fibre.state != AT_EXCHANGE && fibre.state != AT_ACTIVE_MASK) continue;
        const unsigned alike = lanes_where(warp, count, [&](auto &other) {
            const bool is_elsewhere = fibre.state == AT_ACTIVE_MASK && other.value != fibre.value;
            return other.state == fibre.state && other.mask == fibre.mask && !is_elsewhere;
        });
        if (fibre.state == AT_ACTIVE_MASK || !(fibre.mask & alive & ~alike)) {
            exchange(warp, count, alike);
            return true;
        }
        stuck = &fibre, waiting = alike;
    }
    if (stuck && !observer) {
        threadIdx = stuck->index;
        gemmlab_fail("deadlock", "waits for lanes of its mask that never come", 0, stuck->line);
    }
    if (stuck) exchange(warp, count, waiting);
    return stuck;
}

void poison(const GemmlabShared &array) {
    memset(array.address - SHARED_BAND, 0xFF, array.bytes + 2 * SHARED_BAND);
}

void add_to_launch(GemmlabShared &array) {
    if (array.is_dynamic) array.bytes = launch->dynamic_bytes;
    else launch->static_bytes += array.bytes;
}

char *own_memory(const GemmlabShared &array) {
    if (!array.is_dynamic) return mapped(array.bytes + 2 * SHARED_ROOM) + SHARED_ROOM;
    if (!dynamic_shared) dynamic_shared = mapped(3 * SHARED_ROOM) + SHARED_ROOM;
    return dynamic_shared;
}

void run_block() {
    for (size_t i = 0; i < kernel->shared_count; i++) poison(kernel->shared[i]);
    for (int i = 0; i < threads; i++) fibres[i].state = NEW, fibres[i].copies.clear();
    for (live = threads; live;) {
        votes = 0;
        for (int first = 0; first < threads; first += WARP) {
            Fibre *warp = fibres + first;
            const int count = threads - first < WARP ? threads - first : WARP;
            do {
                for (int lane = 0; lane < count; lane++)
                    if (warp[lane].state <= READY) resume(warp[lane]);
            } while (release_lanes(warp, count));
        }
        // As on a GPU since Volta, threads that have exited count as arrived.
        for (int i = 0; i < threads; i++)
            if (fibres[i].state == AT_BARRIER) fibres[i].state = READY;
        last_votes = votes;
    }
}

uint3 unflattened(size_t flat, uint3 size) {
    return {unsigned(flat % size.x), unsigned(flat / size.x % size.y), unsigned(flat / size.x / size.y)};
}

void run_grid() {
    gridDim = launch->grid, blockDim = launch->block;
    threads = blockDim.x * blockDim.y * blockDim.z;
    for (; made < threads; made++) make_fibre(made);
    for (int i = 0; i < threads; i++) fibres[i].index = unflattened(i, blockDim);
    if (observer) observer->on_launch(launch->arguments, launch->buffer_bytes, launch->count);
    for (size_t i = 0; i < kernel->shared_count; i++) {
        add_to_launch(kernel->shared[i]);
        if (observer) observer->on_shared(&kernel->shared[i]);
    }
    for (size_t block = 0; block < size_t(gridDim.x) * gridDim.y * gridDim.z; block++) {
        blockIdx = unflattened(block, gridDim);
        if (!observer || observer->on_block(block)) run_block();
    }
}

void on_signal(int number, siginfo_t *info, void *) {
    if (number == SIGFPE) gemmlab_fail("arithmetic", "divided an integer by zero", 0, 0);
    if (number == SIGILL) gemmlab_fail("trap", "reached code that the compiler took to be unreachable", 0, 0);
    gemmlab_fail("illegal address", nullptr, size_t(info->si_addr), 0);
}

}  // namespace

extern "C" {

char *gemmlab_map(size_t bytes) {
    const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    char *start = (char *)mmap(nullptr, bytes + 2 * MARGIN_BYTES, PROT_NONE, flags, -1, 0);
    if (start == MAP_FAILED || mprotect(start + MARGIN_BYTES, bytes, PROT_READ | PROT_WRITE)) return nullptr;
    return start + MARGIN_BYTES;
}

void gemmlab_unmap(char *start, size_t bytes) { munmap(start - MARGIN_BYTES, bytes + 2 * MARGIN_BYTES); }

void gemmlab_launch(GemmlabKernel *launched, GemmlabLaunch *given) {
    static char signal_stack[1 << 16];
    stack_t stack = {};
    stack.ss_sp = signal_stack, stack.ss_size = sizeof signal_stack;
    sigaltstack(&stack, nullptr);
    struct sigaction action = {}, before[4];
    action.sa_sigaction = on_signal, action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER;
    for (int i = 0; i < 4; i++) sigaction(SIGNALS[i], &action, &before[i]);

    kernel = launched, launch = given, observer = launched->observer;
    if (!_setjmp(failure)) run_grid();
    for (int i = 0; i < 4; i++) sigaction(SIGNALS[i], &before[i], nullptr);
    if (observer) observer->on_finish();
    launch = nullptr;
    fflush(stdout);
}

void gemmlab_release(GemmlabKernel *released) {
    for (size_t i = 0; i < released->shared_count && !released->observer; i++) {
        const GemmlabShared &array = released->shared[i];
        if (!array.is_dynamic) gemmlab_unmap(array.address - SHARED_ROOM, array.bytes + 2 * SHARED_ROOM);
    }
}

// Outside a launch, this is for an array at file scope as its library loads.
GemmlabShared *gemmlab_share(GemmlabKernel *owner, GemmlabShared array) {
    if (owner->shared_count == sizeof owner->shared / sizeof array)
        gemmlab_fail("refused", "a kernel with over 256 shared variables", 0, array.line);
    if (launch) add_to_launch(array);
    array.address = owner->observer ? owner->observer->on_shared(&array) : own_memory(array);
    bool is_in_use = false;
    for (size_t i = 0; i < owner->shared_count; i++) is_in_use |= owner->shared[i].address == array.address;
    GemmlabShared &kept = owner->shared[owner->shared_count++] = array;
    if (!is_in_use) poison(kept);
    return &kept;
}

int gemmlab_barrier(bool predicate) {
    if (observer) observer->on_barrier(__builtin_return_address(0));
    votes += predicate;
    wait(AT_BARRIER);
    return last_votes;
}

GemmlabExchange gemmlab_exchange(unsigned mask, unsigned long long value, int source, int line) {
    if (observer) observer->on_warp_sync(mask, __builtin_return_address(0));
    current->mask = mask, current->value = value, current->source = source, current->line = line;
    wait(AT_EXCHANGE);
    return current->result;
}

// The value of a lane that takes no part is undefined. An H100 gives 0, and NVIDIA's samples count on it.
unsigned long long gemmlab_absent_lane(int source, int line) {
    return observer ? observer->on_absent_lane(source, line, __builtin_return_address(0)) : 0;
}

unsigned gemmlab_active_lanes() {
    current->mask = current->source = 0, current->value = size_t(__builtin_return_address(0));
    wait(AT_ACTIVE_MASK);
    return current->result.lanes;
}

void gemmlab_withhold(void *address, size_t bytes, int line) {
    if (observer) observer->on_resume(current - fibres);  // so that it takes the stored value now
    memcpy(current->copies.emplace_back(Copy{address, bytes, current->batches, line}).data, address, bytes);
    memset(address, 0xFF, bytes);
}

void gemmlab_require_arrived(const void *address) {
    for (int i = 0; i < threads; i++)
        for (const Copy &copy : fibres[i].copies)
            if (size_t(address) - size_t(copy.address) < copy.bytes)
                gemmlab_fail("trap", "reads the target of this copy too soon; __pipeline_wait_prior must "
                                     "cover the copy, and come before the barrier", 0, copy.line);
}

void gemmlab_commit_copies() { current->batches++; }

void gemmlab_await_copies(size_t batches_left) {
    auto copy = current->copies.begin();
    for (; copy != current->copies.end() && copy->batch + batches_left < current->batches; copy++)
        memcpy(copy->address, copy->data, copy->bytes);
    current->copies.erase(current->copies.begin(), copy);
}

void gemmlab_atomic(void *address, int bytes, const char *name) {
    if (observer) observer->on_atomic(address, bytes, name, __builtin_return_address(0));
}

void gemmlab_end_thread() {
    if (observer) observer->on_exit();
    current->state = DONE, live--;
    _longjmp(scheduler, 1);
}

void gemmlab_fail(const char *fault, const char *detail, size_t number, int line) {
    if (!launch) fprintf(stderr, "%s\n", detail), abort();  // as a library loads
    launch->fault = fault, launch->detail = detail, launch->number = number, launch->line = line;
    launch->at_block = blockIdx, launch->at_thread = threadIdx;
    _longjmp(failure, 1);
}

// A thread's own arrays are registers on a GPU, which have no alignment. A tracer reports by itself.
void gemmlab_check_alignment(const void *address, size_t bytes, const char *what, int line) {
    const bool is_private = size_t((const char *)address - stacks) < MOST_THREADS * STACK_BYTES;
    if (size_t(address) % bytes == 0 || is_private) return;
    if (observer) observer->on_misaligned(address);
    else gemmlab_fail("misaligned", what, size_t(address), line);
}

void gemmlab_check_copy(const void *address, size_t bytes, int line) {
    gemmlab_check_alignment(address, bytes, "a vector or struct", line);
}

// What `-fsanitize=alignment,return` calls.
struct Place {
    const char *file;
    unsigned line, column;
    int own_line() const { return strcmp(file, "kernel.cu") ? 0 : line; }
};

struct Mismatch {
    Place place;
    const struct { unsigned short kind, size; char name[1]; } *type;
    unsigned char log_alignment;
};

void __ubsan_handle_type_mismatch_v1(const Mismatch *at, const void *address) {
    gemmlab_check_alignment(address, size_t(1) << at->log_alignment, at->type->name, at->place.own_line());
}

void __ubsan_handle_missing_return(const Place *at) {
    gemmlab_fail("trap", "reached the end of this function, which returns no value there", 0, at->own_line());
}

}  // extern "C"
