/* An address space, as the walker sees it: this process, or another. */
#ifndef JU_UNWIND_SPACE_H
#define JU_UNWIND_SPACE_H

#include "jitinfo/detail.h"
#include "unwind/cache.h"

/* The code that covers an instruction. */
typedef struct ju_code {
    ju_fde fde;
    ju_function function; /* `id` is 0 for native code */
    /* NULL if it has none. Its fixed part is copied into `head`, and whatever else is read from it
     * counts only if ju_code_is_live afterwards. */
    const ju_detail *detail;
    ju_detail head;
    /* For a ju_cached_rule. `record` is NULL if the rules may not be cached. */
    const ju_record *record;
    uint64_t identity;
    bool has_no_rules; /* JU_RECORD_NO_RULES */
} ju_code;

/* A stray pc can lie in a function that another thread is removing. */
static inline bool ju_code_is_live(const ju_code *code) {
    return !code->function.internal ||
           ju_record_still_is(code->function.internal, code->function.id);
}

typedef struct ju_space {
    const ju_cpu *cpu;
    ju_rule_cache *cache; /* or NULL */
    uint64_t code_mask;   /* clears the signature of a return address; 0 if the CPU is to do that */
    /* Neither of these faults. */
    ju_status (*read)(struct ju_space *space, uint64_t address, void *buffer, size_t size);
    ju_status (*write)(struct ju_space *space, uint64_t address, const void *bytes, size_t size);
    /* All of `code` but `fde` and `head` is zero at first. What it points to is good until the next
     * call. JU_ERR_NO_UNWIND_INFO if nothing covers the address. */
    ju_status (*find_code)(struct ju_space *space, uint64_t address, ju_code *code);
    /* Whether memory is executable, as a guessed caller must be. */
    bool (*is_executable)(struct ju_space *space, uint64_t address);
} ju_space;

extern JU_HIDDEN ju_space ju_local_space;

/* A record that dies meanwhile may have given its place to another, for the same code: see
 * register/takeover.h and register/foreign_series.h. */
static inline ju_status ju_find_code(ju_space *space, uint64_t address, ju_code *code) {
    ju_status status;
    do {
        code->function = (ju_function){0};
        code->detail = NULL;
        code->record = NULL;
        code->identity = 0;
        code->has_no_rules = false;
        status = space->find_code(space, address, code);
    } while (!ju_code_is_live(code));
    return status;
}

#endif
