// What the compiler's instrumentation calls. It is compiled as the end of tracing.cpp.

// ---- What `-fsanitize=thread` calls

#define ACCESSES(prefix, bytes, piece)                                                                     \
    HOOK void prefix##read##bytes(void *address) { access(address, bytes, piece, "load", CALLER); }        \
    HOOK void prefix##write##bytes(void *address) { access(address, bytes, piece, "store", CALLER); }
#define ALL_ACCESSES(bytes) ACCESSES(__tsan_, bytes, bytes) ACCESSES(__tsan_unaligned_, bytes, (bytes < 4 ? 1 : 4))
ALL_ACCESSES(1) ALL_ACCESSES(2) ALL_ACCESSES(4) ALL_ACCESSES(8) ALL_ACCESSES(16)
// A type of up to 16 bytes comes as a range only if it is less aligned than that.
HOOK void __tsan_read_range(void *address, size_t bytes) { copy_access(address, bytes, bytes > 16 ? 16 : 4, "load", CALLER); }
HOOK void __tsan_write_range(void *address, size_t bytes) { copy_access(address, bytes, bytes > 16 ? 16 : 4, "store", CALLER); }
HOOK void __tsan_init() {}
HOOK void __tsan_vptr_update(void *, void *) {}
HOOK void __tsan_vptr_read(void *) {}

// clang makes every copy of a struct a call of one of these, under either name.
#define COPIES(prefix)                                                             \
    HOOK void *prefix##memcpy(void *to, const void *from, size_t bytes) noexcept { \
        if (room_of(from)) copy_access(from, bytes, 16, "load", CALLER, "memcpy"); \
        if (room_of(to)) copy_access(to, bytes, 16, "store", CALLER);              \
        return library_memmove(to, from, bytes);                                   \
    }                                                                              \
    HOOK void *prefix##memset(void *to, int value, size_t bytes) noexcept {        \
        if (room_of(to)) copy_access(to, bytes, 16, "store", CALLER);              \
        for (size_t i = 0; i < bytes; i++) ((volatile char *)to)[i] = value;       \
        return to;                                                                 \
    }
COPIES(__tsan_)
#ifdef __clang__
#define QUOTED(word) #word
#define SYMBOL(prefix, name) QUOTED(prefix) #name
HOOK void *gemmlab_memcpy(void *, const void *, size_t) noexcept __asm__(SYMBOL(__USER_LABEL_PREFIX__, memcpy));
HOOK void *gemmlab_memset(void *, int, size_t) noexcept __asm__(SYMBOL(__USER_LABEL_PREFIX__, memset));
COPIES(gemmlab_)
#endif

HOOK void __tsan_func_entry(void *caller) {
    if (!me->summary || !is_following || ++me->calls >= MOST_CALLS) return;
    const uint64_t key = mixed(me->call[me->calls - 1].key, uintptr_t(caller));
    me->call[me->calls] = {__builtin_frame_address(1), uintptr_t(caller), 0, key, me->loops};
}

HOOK void __tsan_func_exit() {
    if (me->summary && is_following && me->calls-- < MOST_CALLS) me->loops = me->call[me->calls + 1].outer_loops;
}

// ---- What `-fsanitize-coverage` calls

// It is also called where no call has been announced, so the frame is compared.
HOOK void __sanitizer_cov_trace_pc() {
    if (!is_following || !me->summary) return;
    if (is_halted) gemmlab_end_thread();
    if (me->calls < MOST_CALLS && me->call[me->calls].frame == __builtin_frame_address(1)) enter_block(library.relative(CALLER));
}

#define COMPARISON(name, T) \
    HOOK void __sanitizer_cov_trace_##name(T a, T b) { me->compared += mixed(mixed(mixed(CALLER, std::hash<T>()(a)), std::hash<T>()(b)), 0); }
#define COMPARISONS(bytes, T) COMPARISON(cmp##bytes, T) COMPARISON(const_cmp##bytes, T)
COMPARISONS(1, uint8_t) COMPARISONS(2, uint16_t) COMPARISONS(4, uint32_t) COMPARISONS(8, uint64_t)
COMPARISON(cmpf, float) COMPARISON(cmpd, double)
HOOK void __sanitizer_cov_trace_switch(uint64_t value, void *) { me->compared += mixed(value, CALLER); }

// ---- What `-fsanitize=bounds` calls. The access is still made, so a private array ends the thread.

HOOK void __ubsan_handle_out_of_bounds(const Index *index, uintptr_t value) {
    const int unused_bits = 64 - (1 << (index->index_type->size >> 1));
    const int64_t signed_value = int64_t(value << unused_bits) >> unused_bits;
    if (has_stopped_early) stop_early();
    if (me->summary && !me->has_bad_index) {
        const int site = site_at(CALLER, "index");
        sites[site].index = index, me->summary->iteration |= FAULTED;
        put({uint32_t(site), uint32_t(narrow(signed_value))}, true);
    }
    me->has_bad_index = true;
    // clang announces no access to a private array.
    if (IS_CLANG || size_t(std::abs(signed_value)) > FAR_INDEX || (signed_value < 0 && !(index->index_type->size & 1))) stop(CALLER);
}

// ---- What tracing.py writes into the kernel

HOOK void gemmlab_returns() {
    if (me->summary) me->last_return = site_at(CALLER, "return");
}

// Integers start as 1, which harms little as an index. A macro may have hidden `static` or `__shared__`.
HOOK void gemmlab_poison(void *variable, size_t bytes, int number_bytes, uint32_t bits) {
    if (!number_bytes || size_t((char *)variable - (char *)__builtin_frame_address(0)) > 1 << 20) return;
    for (size_t i = 0; i < bytes; i++)
        ((char *)variable)[i] = number_bytes < 0 ? bits >> i % 4 * 8 : bits && i % number_bytes == 0;
}
