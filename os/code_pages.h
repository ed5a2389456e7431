/* This process's executable mappings, and taking execute permission from those that hold generated
 * code, so that entering it faults. That is called guarding them here.
 *
 * Everything comes from /proc/self. All of it is signal-safe, and for one thread at a time. */
#ifndef JU_OS_CODE_PAGES_H
#define JU_OS_CODE_PAGES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { JU_MOST_CODE_MAPPINGS = 1 << 16 }; /* Linux's default limit for all mappings is lower */

typedef struct ju_code_mapping {
    uintptr_t start;
    uintptr_t end;
    int protection;
    bool is_generated; /* it is neither a file's unmodified text nor the kernel's */
} ju_code_mapping;

typedef struct ju_code_pages {
    size_t count;
    ju_code_mapping mappings[JU_MOST_CODE_MAPPINGS]; /* in ascending order */
} ju_code_pages;

/* Lists the mappings anew, which must not be guarded. False if they cannot all be listed. */
bool ju_list_code_pages(ju_code_pages *pages);

/* The listed mapping that holds the address, or NULL. */
const ju_code_mapping *ju_find_code_mapping(const ju_code_pages *pages, uintptr_t address);

/* These ask the kernel rather than a list. They are signal-safe, and may change errno. */
bool ju_find_code_mapping_now(uintptr_t address, ju_code_mapping *found);

static inline bool ju_is_executable_now(uintptr_t address) {
    ju_code_mapping mapping;
    return ju_find_code_mapping_now(address, &mapping);
}

/* Whether this process can lose execute permission and get it back. Security policies forbid the
 * second, and READ_IMPLIES_EXEC the first. */
bool ju_can_guard_code(void);

/* Takes execute permission from the generated code. On failure it changes nothing and returns
 * false. */
bool ju_guard_code(const ju_code_pages *pages);

/* Gives execute permission back. If `may_have_changed`, pages to which another thread has given a
 * new protection keep that. */
void ju_unguard_code(const ju_code_pages *pages, bool may_have_changed);

bool ju_has_other_threads(void);

/* Returns whether another thread blocks SIGSEGV, or true if that cannot be told. Such a thread
 * would be killed if it entered guarded code. */
bool ju_another_thread_blocks_faults(void);

#endif
