/* The inside of a ju_remote. */
#ifndef JU_REMOTE_REMOTE_H
#define JU_REMOTE_REMOTE_H

#include "base/writer.h"
#include "jitunwind/remote.h"
#include "remote/root.h"
#include "unwind/walk.h"

typedef struct ju_found_root {
    uint64_t address;
    bool is_read; /* the rest is valid */
    ju_root_head head;
    uint64_t words[JU_ROOT_WORDS];
} ju_found_root;

/* Bytes of a module's file that are loaded too, and so tell whether a file is that module's. */
typedef struct ju_file_mark {
    uint64_t offset;
    uint32_t size;
    uintptr_t hash;
} ju_file_mark;

typedef struct ju_remote_module {
    uint64_t start;
    uint64_t size;
    uint64_t bias;
    uint64_t hdr_address;
    uint64_t hdr_size; /* 0 if it has no .eh_frame_hdr */
    ju_file_mark program_headers;
    ju_file_mark build_id;
    ju_writer path; /* empty if it has none */
    bool is_fresh;  /* added since ju_remove_stale_modules */

    /* Read when first needed. */
    ju_writer hdr;
    bool has_read_symbols;
    ju_writer symbols;
    ju_writer strings;
} ju_remote_module;

enum { JU_REMOTE_BLOCK = 4096, JU_REMOTE_BLOCKS = 64, JU_REMOTE_RULES = 4096 };

struct ju_remote {
    ju_space space;
    ju_accessors accessors;
    ju_writer modules; /* ju_remote_module */
    size_t root_count;
    ju_found_root roots[JU_MAX_REMOTE_ROOTS];

    /* The ju_remote_threads that are on a thread. Reading them for each cursor would be quadratic,
     * so they are kept for as long as the target is known to stand still. */
    ju_writer running;
    bool stands_still;
    bool knows_running;

    /* What the latest ju_code points to. */
    ju_writer frame;
    ju_writer detail;

    /* A block holds only during the visit in which it was read. */
    uint64_t visit;
    unsigned iterations; /* while one is calling back, the visit goes on */
    struct ju_remote_block {
        uint64_t address;
        uint64_t visit;
        bool is_whole; /* else it must be read piecemeal */
    } blocks[JU_REMOTE_BLOCKS];

    ju_rule_cache rules;
    ju_cache_entry rule_entries[JU_REMOTE_RULES];
    /* The rest starts unset. */
    ju_full_rule full_rules[JU_REMOTE_RULES];
    uint8_t block_bytes[JU_REMOTE_BLOCKS][JU_REMOTE_BLOCK];
};

/* ---- remote.c. Failures set the error message. ---- */

/* The target may have run since the last call. */
void ju_begin_visit(ju_remote *remote);

/* For accessors that know when it stops and goes on. */
void ju_set_standstill(ju_remote *remote, bool stands_still);

ju_status ju_remote_read(ju_remote *remote, uint64_t address, void *buffer, size_t size);

/* Keeps the first failure in `*status`, and gives 0 from then on, so callers test once. */
uint64_t ju_remote_uint(ju_remote *remote, uint64_t address, size_t size, ju_status *status);

static inline uint64_t ju_remote_word(ju_remote *remote, uint64_t address, ju_status *status) {
    return ju_remote_uint(remote, address, remote->space.cpu->word_size, status);
}

/* Appends to `out`, which grows only as far as the target's memory really goes. */
ju_status ju_remote_append(ju_remote *remote, uint64_t address, uint64_t size, ju_writer *out);

/* ---- remote_table.c ---- */

ju_status ju_keep_root(ju_remote *remote, uint64_t address);
ju_status ju_search_roots(ju_remote *remote, uint64_t address, ju_remote_function *function);

/* All of `code` but the FDE, whose address it gives. */
ju_status ju_describe_remote_function(ju_remote *remote, const ju_remote_function *function,
                                      ju_code *code, uint64_t *fde);

/* ---- remote_frame.c ---- */

ju_status ju_find_remote_code(ju_space *space, uint64_t address, ju_code *code);

/* ---- remote_module.c ---- */

/* A field of an ELF structure of the target's class. */
#define JU_ELF_FIELD(cpu, bytes, type, field)                                                      \
    ju_elf_field(cpu, bytes, offsetof(Elf32_##type, field), sizeof((Elf32_##type *)0)->field,      \
                 offsetof(Elf64_##type, field), sizeof((Elf64_##type *)0)->field)
#define JU_ELF_SIZE(cpu, type) ((cpu)->word_size == 4 ? sizeof(Elf32_##type) : sizeof(Elf64_##type))

static inline uint64_t ju_elf_field(const ju_cpu *cpu, const uint8_t *bytes, size_t offset32,
                                    size_t size32, size_t offset64, size_t size64) {
    uint64_t value = 0;
    bool is_32 = cpu->word_size == 4;
    memcpy(&value, bytes + (is_32 ? offset32 : offset64), is_32 ? size32 : size64);
    return value;
}

/* The CPU of an ELF file, from the size of an Elf32_Ehdr of it; NULL if it is none of ours. */
const ju_cpu *ju_cpu_of_elf(const uint8_t *header);

ju_remote_module *ju_remote_module_at(const ju_remote *remote, uint64_t address);
void ju_forget_module_tables(ju_remote_module *module);

/* Removes the modules that have not been added again since the last call. */
void ju_remove_stale_modules(ju_remote *remote);

#endif
