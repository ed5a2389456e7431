/* Compiler attributes and bit helpers. */
#ifndef JU_BASE_COMPILER_H
#define JU_BASE_COMPILER_H

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

#define JU_LIKELY(condition) __builtin_expect(!!(condition), 1)
#define JU_UNLIKELY(condition) __builtin_expect(!!(condition), 0)
/* Asks for a conditional move, since a branch would often be mispredicted. */
#define JU_UNPREDICTABLE(condition) __builtin_expect_with_probability(!!(condition), 1, 0.5)
#define JU_NOINLINE __attribute__((noinline))
/* A compiler takes a path that never returns for a rare one, and makes it small and slow. */
#define JU_HOT __attribute__((hot))
#define JU_COLD __attribute__((cold, noinline))
#define JU_HIDDEN __attribute__((visibility("hidden")))
#define JU_PRINTF(text, first) __attribute__((format(printf, text, first)))
#define JU_COUNT(array) (sizeof(array) / sizeof((array)[0]))

/* Marks a function that only assembly calls. */
#define JU_ASM_TARGET __attribute__((used, visibility("hidden")))

/* Marks a function whose reads are deliberate, though sanitizers would report them. Such reads are
 * of other frames' stack slots, and of recycled memory whose owner is checked afterwards. */
#define JU_UNCHECKED_READS __attribute__((no_sanitize("address", "thread")))

/* If an instrumented function is inlined in a JU_UNCHECKED_READS one, gcc poisons its locals for
 * AddressSanitizer and never unpoisons them. So inlined functions are not instrumented. */
#ifdef __SANITIZE_ADDRESS__
#define JU_INLINE static inline __attribute__((always_inline, no_sanitize("address")))
#else
#define JU_INLINE static inline __attribute__((always_inline))
#endif

#if defined(__SANITIZE_THREAD__)
#define JU_THREAD_SANITIZER 1
#elif defined(__has_feature)
#if __has_feature(thread_sanitizer)
#define JU_THREAD_SANITIZER 1
#endif
#endif

#define JU_LOAD(object) atomic_load_explicit(&(object), memory_order_relaxed)
#define JU_STORE(object, value) atomic_store_explicit(&(object), value, memory_order_relaxed)
#define JU_ACQUIRE(object) atomic_load_explicit(&(object), memory_order_acquire)
#define JU_RELEASE(object, value) atomic_store_explicit(&(object), value, memory_order_release)

/* ThreadSanitizer does not model fences, and gcc refuses to compile them under it. */
#ifdef JU_THREAD_SANITIZER
#define JU_FENCE(order) atomic_signal_fence(order)
#else
#define JU_FENCE(order) atomic_thread_fence(order)
#endif

static inline size_t ju_align_up(size_t value, size_t alignment) {
    return (value + alignment - 1) & ~(alignment - 1);
}

/* Removes the lowest set bit of `*bits`, which is not 0, and returns its number. */
static inline unsigned ju_take_lowest_bit(uint64_t *bits) {
    unsigned bit = (unsigned)__builtin_ctzll(*bits);
    *bits &= *bits - 1;
    return bit;
}

static inline void *ju_pointer(uint64_t address) {
    return (void *)(uintptr_t)address;
}

/* Reads a word at any alignment, whatever type was stored there. The read stays where it is
 * written, so that a choice between its result and another needs no branch. */
JU_INLINE uintptr_t ju_stack_word(uintptr_t address) {
    typedef uintptr_t __attribute__((aligned(1), may_alias)) any_word;
    return *(const volatile any_word *)ju_pointer(address);
}

#endif
