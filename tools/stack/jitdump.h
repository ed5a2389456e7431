/* Reads a jitdump, the file of names, lines and unwind rules that JITs write for `perf inject`. */
#ifndef JU_TOOLS_STACK_JITDUMP_H
#define JU_TOOLS_STACK_JITDUMP_H

#include "elf/reader.h"
#include "tools/stack/frame_table.h"
#include "tools/stack/place.h"

enum { MOST_JITDUMP_RECORDS = 1 << 24, LARGEST_JITDUMP_RECORD = 1 << 26 /* of lines or rules */ };

/* Where a function's records are in the file. A position of 0 stands for none. */
typedef struct jitdump_function {
    uint64_t first_address; /* where the code was before any move */
    ju_elf_range name;
    ju_elf_range lines;
    ju_elf_range rules;
} jitdump_function;

/* Zero is a valid empty one. */
typedef struct jitdump {
    ju_writer functions; /* jitdump_function */
    ranges code;         /* each value is an index in `functions` */
    uint64_t position;   /* of the next record */
    size_t record_count;
    jitdump_function next; /* the lines and rules that wait for their function */
    ju_writer record;
    frame_table rules; /* of the function that was last asked about */
} jitdump;

/* Whether the file begins as a jitdump does, as far as it has been written. */
bool is_jitdump(const ju_elf_source *file);

/* Reads what has been appended since the last call. False if the file is no jitdump, is broken or
 * is past a limit. What came before that still counts. */
bool jitdump_update(jitdump *dump, const ju_elf_source *file);

/* Sets the name, start, file and line of `result`, if a function covers the address. */
bool jitdump_describe(jitdump *dump, const ju_elf_source *file, uint64_t address,
                      byte_pool *strings, code_place *result);

/* The FDE is good until the next call. */
bool jitdump_find_rules(jitdump *dump, const ju_elf_source *file, ju_arch arch, uint64_t address,
                        ju_fde *fde);

void jitdump_free(jitdump *dump);

#endif
