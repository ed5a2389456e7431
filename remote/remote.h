/* The inside of a ju_remote: what is known of the target, and the calls that remote/ shares. */
#ifndef JU_REMOTE_REMOTE_H
#define JU_REMOTE_REMOTE_H

#include "base/writer.h"
#include "elf/index.h"
#include "jitunwind/remote.h"
#include "remote/root.h"
#include "unwind/walk.h"

typedef struct ju_found_root {
    uint64_t address;
    bool is_read; /* the rest is valid */
    ju_root_head head;
    uint64_t words[JU_ROOT_WORDS];
} ju_found_root;

typedef struct ju_remote_module {
    uint64_t start;
    uint64_t size;
    ju_writer segments; /* ju_elf_range, from `start`; other modules may lie between them */
    ju_writer code;     /* the same for those that are executable */
    uint64_t bias;
    uint64_t hdr_address;
    uint64_t hdr_size;    /* 0 if it has no .eh_frame_hdr */
    uint64_t fingerprint; /* see ju_elf_layout */
    bool has_build_id;
    ju_writer path; /* empty if it has none */
    bool is_fresh;  /* added since ju_remove_stale_modules */

    /* Read when first needed. */
    ju_writer hdr;
    bool has_read_symbols;
    ju_symbol_index symbols;
    ju_writer symbol_memory;
} ju_remote_module;

enum { JU_REMOTE_BLOCK = 4096, JU_REMOTE_BLOCKS = 64, JU_REMOTE_RULES = 4096 };

struct ju_remote {
    ju_space space;
    ju_accessors accessors;
    ju_writer modules;     /* ju_remote_module */
    ju_writer code_ranges; /* ju_elf_range; disjoint and in ascending order if `is_code_sorted` */
    bool is_code_sorted;
    ju_rule_finder *find_rules;
    void *finder_context;
    ju_stack_copy copy; /* of the latest cursor; `bytes` is NULL if it walks the target's stack */
    size_t root_count;
    ju_found_root roots[JU_MAX_REMOTE_ROOTS];

    /* The ju_remote_threads that a system thread is running. Reading them for each cursor would be
     * quadratic, so they are kept for as long as the target is known to stand still. */
    ju_writer running;
    bool stands_still;
    bool knows_running;

    /* What the latest ju_code points to. */
    ju_writer frame;
    ju_writer detail;

    ju_writer source_texts; /* what the latest ju_remote_source_frames point to */

    /* Cached blocks of the target's memory. A visit is a span in which the target is taken not to
     * run, usually one public call, and a block is valid only in the visit that read it. */
    uint64_t visit;
    unsigned iterations; /* of ju_remote_each_*: calls from their callbacks begin no new visit */
    struct ju_remote_block {
        uint64_t address;
        uint64_t visit;
        bool is_whole; /* else it must be read piecemeal */
    } blocks[JU_REMOTE_BLOCKS];

    ju_rule_cache rules;
    ju_cache_entry rule_entries[JU_REMOTE_RULES];
    /* The fields below are not zeroed. */
    ju_cache_extension rule_extensions[JU_REMOTE_RULES];
    uint8_t block_bytes[JU_REMOTE_BLOCKS][JU_REMOTE_BLOCK];
};

/* ---- memory.c. Failures set the error message. ---- */

/* Drops the cached blocks, because the target may have run since the last call. */
void ju_begin_visit(ju_remote *remote);

/* Fails with JU_ERR_MALFORMED, saying that there is no valid `what` at the address. */
ju_status ju_broken_target(const char *what, uint64_t address);

ju_status ju_remote_write(ju_space *space, uint64_t address, const void *bytes, size_t size);
ju_status ju_remote_read(ju_remote *remote, uint64_t address, void *buffer, size_t size);

/* Keeps the first failure in `*status`, and gives 0 from then on, so callers test once. */
uint64_t ju_remote_uint(ju_remote *remote, uint64_t address, size_t size, ju_status *status);

static inline uint64_t ju_remote_word(ju_remote *remote, uint64_t address, ju_status *status) {
    return ju_remote_uint(remote, address, remote->space.cpu->word_size, status);
}

/* Appends to `out`, which grows only as far as the target's memory really goes. */
ju_status ju_remote_append(ju_remote *remote, uint64_t address, uint64_t size, ju_writer *out);

/* ---- thread.c ---- */

/* For accessors that know when the target stops and when it runs again. */
void ju_set_standstill(ju_remote *remote, bool stands_still);

/* Reads the target's ju_threads, and finds among them the one that a system thread is running. */
ju_status ju_list_running_threads(ju_remote *remote);
const ju_remote_thread *ju_find_running_thread(const ju_remote *remote, int32_t id, uint64_t sp);

/* ---- code_ranges.c ---- */

/* Whether the address is in a code range, a module's executable segment or a JIT function. It
 * leaves the latest ju_code valid. */
bool ju_remote_is_executable(ju_remote *remote, uint64_t address);

/* ---- found_roots.c ---- */

/* Adds a root to the list. It is read, or read again, when it is next used. */
ju_status ju_keep_root(ju_remote *remote, uint64_t address);

/* NULL if no root on the list has this address. */
ju_found_root *ju_known_root(ju_remote *remote, uint64_t address);

/* Reads and checks the root, unless it is cached. */
ju_status ju_read_root(ju_remote *remote, ju_found_root *root);

/* Gives JU_NOT_FOUND to go on to the next root, and JU_OK to stop. */
typedef ju_status ju_root_task(ju_remote *remote, const ju_found_root *root, void *context);

/* Runs the task on each root until it gives JU_OK. If it never does, the result is the last
 * failure, or else JU_NOT_FOUND. */
ju_status ju_try_each_root(ju_remote *remote, ju_root_task *task, void *context);

/* The same for ju_remote_each_*: it is all one visit, and reaching the end is JU_OK. */
ju_status ju_iterate_roots(ju_remote *remote, ju_root_task *task, void *context);

/* ---- table.c ---- */

/* As ju_remote_lookup, within the current visit. */
ju_status ju_search_roots(ju_remote *remote, uint64_t address, ju_remote_function *function);

/* `*address` is 0, and `head` empty, if the record has no detail. */
ju_status ju_read_remote_detail_head(ju_remote *remote, const ju_found_root *root, uint64_t record,
                                     uint64_t *address, ju_detail *head);

/* ---- function.c ---- */

/* Begins a visit, and gives the addresses of the function's name and detail, if it is still
 * registered. `*detail` is 0, and `head` empty, if it has none. */
ju_status ju_revisit_name_and_detail(ju_remote *remote, const ju_remote_function *function,
                                     uint64_t *name, uint64_t *detail, ju_detail *head);

/* All of `code` but the FDE, whose address it gives. */
ju_status ju_describe_remote_function(ju_remote *remote, const ju_remote_function *function,
                                      ju_code *code, uint64_t *fde);

/* ---- frame.c ---- */

ju_status ju_find_remote_code(ju_space *space, uint64_t address, ju_code *code);

/* ---- module.c ---- */

/* A module's memory as a source of ELF. The source points to this. */
typedef struct ju_remote_image {
    ju_remote *remote;
    uint64_t start;
} ju_remote_image;

ju_elf_source ju_remote_image_source(ju_remote_image *image);

/* The module that has a segment at the address, or NULL. */
ju_remote_module *ju_remote_module_at(const ju_remote *remote, uint64_t address);
void ju_forget_module_tables(ju_remote_module *module);

/* Whether the module was loaded from this ELF file, and not from another build of it. */
bool ju_is_file_of_module(const ju_elf *elf, const ju_remote_module *module);

/* Removes the modules that have not been added again since the last call. */
void ju_remove_stale_modules(ju_remote *remote);

#endif
