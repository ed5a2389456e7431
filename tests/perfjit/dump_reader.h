/* Reading a jitdump by perf's specification. */
#ifndef JU_TESTS_PERFJIT_DUMP_READER_H
#define JU_TESTS_PERFJIT_DUMP_READER_H

#include <stddef.h>
#include <stdint.h>

/* A load, with the records that came before it. */
typedef struct dump_load {
    const char *name;
    uint32_t pid;
    uint64_t start;
    uint64_t size;
    const uint8_t *code;
    uint64_t line_count;
    uint64_t claimed;    /* the bytes after the code that perf will take for its unwind rules */
    uint64_t filler_end; /* how many of those come before the rules themselves */
    char lines[128];     /* "+offset file:line " for each, as far as they fit */
} dump_load;

typedef struct dump {
    size_t file_size;
    size_t count;
    dump_load loads[64];
} dump;

/* A whole file, with a terminator. Valid until the next call of either function. */
const char *read_whole_file(const char *path, size_t *size);

/* It fails the test unless every record is whole, and the unwind rules cover their code. */
const dump *read_dump(const char *path);

#endif
