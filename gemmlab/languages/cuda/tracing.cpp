// The recorder of a traced CUDA kernel, with the emulator's hooks; tracing_hooks.cpp has the compiler's.
// tracing/protocol.py describes the orders and the log, and tracing.py reads the legend.
#include <dlfcn.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include <algorithm>
#include <map>
#include <vector>

#include "scheduler.h"

// Each library has its own recorder.
#define HOOK extern "C" __attribute__((visibility("hidden")))
#define CALLER uintptr_t(__builtin_return_address(0))
#pragma GCC diagnostic ignored "-Wframe-address"

extern "C" uint3 blockDim, gridDim;
// The switches, which the kernel's own text defines.
HOOK const unsigned gemmlab_most_iterations, gemmlab_replaces_lanes;

namespace {

#ifdef __clang__
constexpr bool IS_CLANG = true;
#else
constexpr bool IS_CLANG = false;
#endif
constexpr size_t LEGEND_BYTES = 1 << 20;
constexpr int WARP = 32, MOST_CALLS = 96, MOST_LOOPS = 48, MOST_ARRAYS = 254, MOST_SITES = 1 << 13;
constexpr uint32_t OUTSIDE = 1u << 30, MISALIGNED = 1u << 31, FAULTED = 1, SPENT = 2, ENDLESS = 4;
// After so many iterations that compare the same values, a loop is taken not to end.
constexpr uint32_t MOST_REPEATS = 1024;
// Each array lies alone in 128 GiB of address space, a quarter of it before the array. So no index
// of 32 bits leads from one array into another, and a stray access harms nothing.
constexpr int ROOM_BITS = 37;
constexpr size_t ROOM = size_t(1) << ROOM_BITS;
// An access far from its array takes a page of memory, so there can only be so many.
constexpr size_t NEAR_BYTES = 1 << 20, MOST_FAR = 4096, FAR_INDEX = 1 << 14;
constexpr size_t MOST_FOLLOWED = 1 << 23;

struct Record {
    uint32_t tag, offset, iteration, inner;
};

struct Array {
    char *start;
    size_t bytes;
    int number, position;  // among the arrays, and among the arguments, which is -1 if it is shared
    char *original;
    GemmlabShared shared;
    bool is_written;
};

struct Index {  // what `-fsanitize=bounds` tells
    const char *file;
    unsigned line, column;
    const struct { unsigned short kind, size; char name[1]; } *array_type, *index_type;
};

struct Site {
    uint64_t key;
    const char *kind, *operation;
    std::vector<uintptr_t> calls, loop;  // addresses in the code, the outermost first
    const Index *index;
    int array;  // that of its last access
    bool relays, has_stopped;
};

struct Call {
    void *frame;
    uintptr_t caller, last_block;
    uint64_t key;
    int outer_loops;
};

struct Loop {
    uintptr_t start;
    int call;
    uint32_t count, repeats;
    uint64_t compared, last_compared;
};

struct Thread {
    Record *summary;  // null in a block that is not watched
    uint32_t at, start, end;
    int calls, loops, last_return;
    uint64_t compared;
    const void *misaligned;
    bool has_read_shared, has_bad_index;
    Call call[MOST_CALLS];
    Loop loop[MOST_LOOPS];
};

struct Meeting {  // of a warp's lanes, at a barrier
    uint32_t number, arrived;
};

const int32_t *orders;
Record *records;
char *legend;
Thread threads[1024], outside_launch, *me = &outside_launch;
Array *rooms[4096];
std::vector<Array *> arrays;
std::vector<Site> sites;
uint16_t site_table[4 * MOST_SITES];  // 1 + a site's number, by its key
std::map<uint32_t, Meeting> meetings[WARP];
uint32_t last_meeting;
size_t far_accesses;
bool is_halted, may_stop, has_stopped_early;
// A pass that only counts need not know its sites. It follows the first few, to learn the loops.
bool is_following;
size_t counted;
// Through a pointer, so that it is never made a call of this file's own memcpy.
void *(*volatile library_memmove)(void *, const void *, size_t) = memmove;
// A store is announced before it is made, so its value is taken when the next thing happens.
struct { const char *address; size_t bytes; int site; Record *record; } last_store;

struct Library {
    Dl_info info;
    uint32_t *loop_ends;  // by the address of a loop's first block; both count from the library's start
    Library() : loop_ends((uint32_t *)calloc(1 << 24, sizeof(uint32_t))) { dladdr(&orders, &info); }
    ~Library();
    uintptr_t relative(uintptr_t address) const { return address - uintptr_t(info.dli_fbase); }
    uint32_t &loop_end(uintptr_t block) const { return loop_ends[block / 4 % (1 << 24)]; }
} library;

uint64_t mixed(uint64_t key, uint64_t more) { return (key ^ key >> 29) * 0x9E3779B97F4A7C15 + more; }

// ---- Arrays

Array *&room_of(const void *address) { return rooms[(uintptr_t(address) >> ROOM_BITS) % 4096]; }

Array *add_array(size_t bytes, int position) {
    if (arrays.size() == MOST_ARRAYS) gemmlab_fail("limit", "it has too many arrays to trace", 0, 0);
    const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    char *mapped = (char *)mmap(nullptr, 2 * ROOM, PROT_READ | PROT_WRITE, flags, -1, 0);
    if (mapped == MAP_FAILED)
        gemmlab_fail("limit", "a trace reserves 128 GiB of addresses (not of memory) for each array, and this system "
                              "refuses; lift `ulimit -v`, or set vm.overcommit_memory to 0", 0, 0);
    char *room = mapped + -uintptr_t(mapped) % ROOM;
    munmap(mapped, room - mapped), munmap(room + ROOM, mapped + ROOM - room);
    arrays.push_back(room_of(room) = new Array{room + ROOM / 4, bytes, int(arrays.size()), position});
    return arrays.back();
}

void drop_array(Array *array) {
    room_of(array->start) = nullptr;
    munmap(array->start - ROOM / 4, ROOM);
    delete array;
}

Library::~Library() {
    for (Array *array : arrays) drop_array(array);
    free(loop_ends);
}

// ---- Sites and records

std::vector<uintptr_t> calls_to(int depth, uintptr_t address) {
    std::vector<uintptr_t> calls;
    for (int i = 1; i <= depth; i++) calls.push_back(library.relative(me->call[i].caller));
    calls.push_back(address);
    return calls;
}

// GCC puts a loop's condition last, and clang first.
uintptr_t head_of(const Loop &loop) { return IS_CLANG ? loop.start : library.loop_end(loop.start); }

uint16_t &site_entry(uint64_t key) {
    for (uint64_t at = mixed(key, 0) >> 40;; at++) {
        uint16_t &entry = site_table[at % (4 * MOST_SITES)];
        if (!entry || sites[entry - 1].key == key) return entry;
    }
}

// A helper has its own sites for each call of it, as it would once inlined.
int site_at(uintptr_t address, const char *kind, const char *operation = "-") {
    if (!is_following) return 0;
    const int depth = std::min(me->calls, MOST_CALLS - 1);
    const uint64_t key = mixed(mixed(me->call[depth].key, address), kind[0]);
    uint16_t &entry = site_entry(key);
    if (!entry) {
        if (sites.size() == MOST_SITES) gemmlab_fail("limit", "its text has too many accesses to trace", 0, 0);
        sites.push_back({key, kind, operation, calls_to(depth, library.relative(address))});
        entry = sites.size();
    }
    if (Site &site = sites[entry - 1]; me->loops && site.loop.empty())
        site.loop = calls_to(me->loop[0].call, head_of(me->loop[0]));
    return entry - 1;
}

// A fault that finds no room takes the last record's place.
Record *put(Record record, bool is_fault = false) {
    const uint32_t at = is_fault ? std::min(me->at, me->end - 1) : me->at;
    me->at++, me->last_return = -1;
    if (!orders[3] && !gemmlab_most_iterations && ++counted > MOST_FOLLOWED) is_following = false;
    return at < me->end ? &(records[at] = record) : nullptr;
}

Record in_loops(uint32_t tag, uint32_t offset, int array = 0) {
    uint32_t inner = 0;
    for (int i = 1; i < me->loops; i++) inner = inner * 2654435761u + me->loop[i].count;
    return {tag, offset, (me->loops ? me->loop[0].count & 0xFFFFFF : 0) | array << 24, inner};
}

int32_t narrow(int64_t number) { return std::clamp<int64_t>(number, -INT32_MAX, INT32_MAX); }

// Shared memory starts as NaN, so a stored NaN may have come from a cell that nobody set.
void take_stored_value() {
    if (!last_store.record) return;
    uint32_t hash = 0, word = 0;
    for (size_t i = 0; i < last_store.bytes; i++) {
        const unsigned char byte = last_store.address[i];
        hash = hash * 16777619u + byte, word = word >> 8 | byte << 24;
        if (i % 2) sites[last_store.site].relays |= (word & 0x7FF00000) == 0x7FF00000 && (i % 4 == 3 || i + 1 == last_store.bytes);
    }
    last_store.record->offset = hash, last_store.record = nullptr;
}

// For a thread whose next access could wreck the emulation.
[[noreturn]] void stop(uintptr_t address) {
    if (me->summary) sites[me->last_return = site_at(address, "return")].has_stopped = true;
    gemmlab_end_thread();
}

// Once one thread is gone, the others may compute anything, so their faults no longer count.
[[noreturn]] void stop_early() {
    has_stopped_early = true;
    gemmlab_end_thread();
}

void stray(char *address, size_t bytes, bool is_load, const Array &array, uintptr_t code) {
    if (size_t(address - array.start + NEAR_BYTES) > array.bytes + 2 * NEAR_BYTES && ++far_accesses > MOST_FAR) stop(code);
    for (size_t i = 0; is_load && i < bytes; i++)
        if (size_t(address + i - array.start) >= array.bytes) address[i] = orders[2] >> uintptr_t(address + i) % 4 * 8;
}

// A wide copy is made in pieces, each an instruction of its own.
__attribute__((noinline)) void record_access(Array &array, char *address, size_t bytes, size_t piece, const char *kind, const char *operation, uintptr_t code) {
    const bool is_load = kind[0] == 'l', is_store = kind[0] == 's';
    const int64_t start = address - array.start;
    const bool is_misaligned = address == me->misaligned && bytes > 4;
    if (is_misaligned) piece = bytes, me->misaligned = nullptr;
    if (!is_load) take_stored_value(), array.is_written = true, me->has_bad_index = false;
    for (size_t skip = 0; me->summary && skip < bytes; skip += piece) {
        const int64_t offset = start + skip;
        if (may_stop && me->at > me->end) stop_early();
        const uint32_t flags = offset < 0 || offset + piece > array.bytes ? OUTSIDE : is_misaligned || offset % std::min<size_t>(piece, 8) ? MISALIGNED : 0;
        if (flags && has_stopped_early) stop_early();
        const int site = site_at(code, kind, operation);
        Record record = in_loops(site | piece << 16 | flags, narrow(offset), array.number);
        record.inner += skip * 0x85EBCA6Bu;
        put(record, flags);
        me->summary->iteration |= flags ? FAULTED : 0;
        sites[site].array = array.number;
        if (is_store && is_following) sites[site].relays |= me->has_read_shared;
        if (is_store && piece == bytes) last_store = {address, bytes, site, put({uint32_t(site), 0, 0xFFu << 24, 0})};
    }
    me->has_read_shared = is_load && array.position < 0;
    if (me->has_read_shared && address[0] == char(0xFF) && address[bytes - 1] == char(0xFF)) gemmlab_require_arrived(address);
    if (start < 0 || start + bytes > array.bytes) stray(address, bytes, is_load, array, code);
}

inline void access(void *address, size_t bytes, size_t piece, const char *kind, uintptr_t code, const char *operation = "-") {
    if (Array *array = room_of(address)) record_access(*array, (char *)address, bytes, piece, kind, operation, code);
    else if (me->has_bad_index && kind[0] == 's') stop(code);
}

// Of a copy whose type is not told: as wide as its size and its address allow, up to `widest`.
void copy_access(const void *address, size_t bytes, size_t widest, const char *kind, uintptr_t code, const char *operation = "-") {
    const size_t all = bytes | uintptr_t(address) | widest;
    access((void *)address, bytes, all & -all, kind, code, operation);
}

// ---- Loops. Unoptimised code lies in the order of its source, so a loop ends in a jump back.

void cut_if_too_long(Loop &loop) {
    const uint64_t compared = me->compared - loop.compared;
    loop.repeats = compared && compared == loop.last_compared ? loop.repeats + 1 : 0;
    loop.compared = me->compared, loop.last_compared = compared;
    if (loop.repeats < MOST_REPEATS && loop.count <= gemmlab_most_iterations) return;
    me->summary->iteration |= loop.repeats < MOST_REPEATS ? SPENT : ENDLESS;
    me->summary->inner = 1 + site_at(uintptr_t(library.info.dli_fbase) + head_of(loop), "loop");
    is_halted = true;
}

void enter_block(uintptr_t block) {
    Call &call = me->call[me->calls];
    uint32_t &end = library.loop_end(block);
    if (block <= call.last_block) end = std::max<uint32_t>(end, call.last_block);
    call.last_block = block, me->has_read_shared = false;
    for (; me->loops > call.outer_loops; me->loops--)
        if (const uintptr_t start = me->loop[me->loops - 1].start; start <= block && block <= library.loop_end(start)) break;
    if (!end) return;
    if (me->loops == call.outer_loops || me->loop[me->loops - 1].start != block) {
        if (me->loops == MOST_LOOPS) return;
        me->loop[me->loops++] = {block, me->calls};
    }
    me->loop[me->loops - 1].count++;
    if (gemmlab_most_iterations) cut_if_too_long(me->loop[me->loops - 1]);
}

// ---- The emulator's hooks

int block_size() { return blockDim.x * blockDim.y * blockDim.z; }
const int32_t *slots() { return orders + 8; }

void on_launch(void **arguments, const size_t *buffer_bytes, int count) {
    orders = *(int32_t **)arguments[count - 2], records = *(Record **)arguments[count - 1];
    legend = (char *)records + buffer_bytes[count - 1] - LEGEND_BYTES;
    is_halted = false, is_following = true, far_accesses = counted = 0;
    const int32_t last_slot = *std::max_element(slots(), slots() + size_t(gridDim.x) * gridDim.y * gridDim.z);
    memset(records, 0, sizeof(Record) * (last_slot + 1) * block_size());
    may_stop = orders[3] && orders[orders[3] + (last_slot + 1) * block_size() + 1];
    for (int position = 0; position < count - 2; position++) {
        if (!buffer_bytes[position]) continue;
        char *&pointer = *(char **)arguments[position];
        const auto same = std::find_if(arrays.begin(), arrays.end(), [&](Array *each) { return each->original == pointer; });
        Array *array = same != arrays.end() ? *same : add_array(buffer_bytes[position], position);
        library_memmove(array->start, array->original = pointer, array->bytes);
        pointer = array->start;
    }
    // The sites that an earlier pass has found are numbered in the order of the source.
    std::stable_sort(sites.begin(), sites.end(), [](auto &a, auto &b) { return a.calls < b.calls; });
    memset(site_table, 0, sizeof site_table);
    for (size_t i = 0; i < sites.size(); i++) site_entry(sites[i].key) = i + 1, sites[i].has_stopped = false;
}

// All the arrays of dynamic size are one.
char *on_shared(const GemmlabShared *shared) {
    const auto known = std::find_if(arrays.begin(), arrays.end(), [&](Array *each) {
        return each->start == shared->address || (shared->is_dynamic && each->shared.is_dynamic);
    });
    Array *array = known != arrays.end() ? *known : add_array(0, -1);
    if (!array->shared.name) array->shared = *shared;
    array->bytes = shared->bytes;
    return array->start;
}

bool on_block(size_t block) {
    const int slot = slots()[block], items = block_size();
    if (slot == -1 || is_halted) return false;
    for (int i = 0; i < items; i++) {
        Thread &thread = threads[i];
        memset(&thread, 0, offsetof(Thread, call) + sizeof(Call));
        thread.last_return = -1;
        if (slot < 0) continue;
        thread.summary = records + slot * items + i;
        if (const int32_t *starts = orders + orders[3] + slot * items + i; orders[3])
            thread.at = thread.start = starts[0], thread.end = starts[1];
    }
    has_stopped_early = false;
    for (auto &each : meetings) each.clear();
    return true;
}

void on_resume(int thread) { take_stored_value(), me = threads + thread; }

void on_barrier(void *code) {
    if (!me->summary) return;
    if (may_stop && me->at > me->end) stop_early();
    const int site = site_at(uintptr_t(code), "barrier");
    me->summary->offset = mixed(me->summary->offset, uintptr_t(code)) * 2654435761u;
    put(in_loops(site, 0));
}

// Lanes that meet get one number. A mask that is no aligned tile counts as the whole warp.
void on_warp_sync(unsigned mask, void *code) {
    if (!me->summary) return;
    const int thread = me - threads;
    if (!(mask >> thread % WARP & 1)) {
        me->summary->iteration |= FAULTED;
        put({uint32_t(site_at(uintptr_t(code), "mask")), mask}, true);
        return;
    }
    const int width = __builtin_popcount(mask), first = __builtin_ctz(mask);
    const bool is_tile = !(width & (width - 1)) && first % width == 0 && mask >> first == ~0u >> (WARP - width);
    Meeting &meeting = meetings[thread / WARP][mask];
    if (!meeting.number || meeting.arrived >> thread % WARP & 1) meeting = {++last_meeting, 0};
    meeting.arrived |= 1u << thread % WARP;
    put(in_loops(site_at(uintptr_t(code), "warp_barrier") | (is_tile ? width : WARP) << 16, meeting.number));
}

unsigned long long on_absent_lane(int source, int line, void *code) {
    if (me->summary) put({uint32_t(site_at(uintptr_t(code), "absent_lane")), uint32_t(line * WARP + source)});
    return unsigned(line) <= gemmlab_replaces_lanes ? uint32_t(orders[2]) * 0x100000001 : 0;
}

void on_atomic(void *address, int bytes, const char *name, void *code) {
    if (Array *array = room_of(address)) record_access(*array, (char *)address, bytes, bytes, "atomic", name, uintptr_t(code));
    else if (me->summary) site_at(uintptr_t(code), "atomic", name);
}

void on_misaligned(const void *address) { me->misaligned = address; }

void on_exit() {
    take_stored_value();
    if (!me->summary) return;
    if (me->last_return >= 0) put({uint32_t(me->last_return)});
    me->summary->tag = me->at - me->start;
}

void write_legend() {
    FILE *file = fmemopen(legend, LEGEND_BYTES, "w");
    fprintf(file, "%s\n", library.info.dli_fname);
    for (const Array *array : arrays) {
        const GemmlabShared &shared = array->shared;
        fprintf(file, "array\t%d\t%s\t%s\t%zu\t%zu\t", array->position, shared.name ?: "", shared.type ?: "", shared.element_bytes, array->bytes);
        for (size_t axis = 0; axis < shared.rank; axis++) fprintf(file, " %zu", shared.shape[axis]);
        fputc('\n', file);
    }
    for (const Site &site : sites) {
        const Index *index = site.index;
        fprintf(file, "site\t%s\t%s\t%d\t%d\t%d\t%u\t%s", site.kind, site.operation, site.array, site.relays, site.has_stopped, index ? index->column : 0, index ? index->array_type->name : "");
        for (const auto *addresses : {&site.calls, &site.loop}) {
            fputc('\t', file);
            for (uintptr_t address : *addresses) fprintf(file, " %zu", size_t(address));
        }
        fputc('\n', file);
    }
    fputs("end\n", file);
    fclose(file);
}

void on_finish() {
    me = &outside_launch, last_store.record = nullptr;
    write_legend();
    std::vector<Array *> shared;
    for (Array *array : arrays) {
        if (array->position < 0) array->number = shared.size(), shared.push_back(array);
        else if (array->is_written) library_memmove(array->original, array->start, array->bytes);
        if (array->position >= 0) drop_array(array);
    }
    arrays = shared;
}

}  // namespace

extern "C" const GemmlabObserver gemmlab_observer = {
    on_launch, on_shared, on_block, on_resume, on_barrier, on_warp_sync, on_absent_lane, on_atomic,
    on_misaligned, on_exit, on_finish};
