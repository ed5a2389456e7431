/* A file for perf that only this process has ever written, and that holds only whole records. */
#ifndef JU_PERFJIT_FILE_H
#define JU_PERFJIT_FILE_H

#include "base/error.h"
#include "base/writer.h"

/* Zero is a closed one. */
typedef struct ju_perf_file {
    bool is_open;
    int descriptor;
    uint64_t size;
    char name[32];
} ju_perf_file;

/* Creates <directory>/<prefix><pid><suffix>, for the user alone. Anything that has the name, a
 * symbolic link included, is left alone: JU_ERR_BUSY. */
ju_status ju_create_perf_file(ju_perf_file *file, const char *directory, const char *prefix,
                              const char *suffix);

/* Appends `records` and then `code_size` bytes from `code`, or nothing. Code that cannot be read
 * comes out as zeros. It clears `records`. */
ju_status ju_append_to_perf_file(ju_perf_file *file, ju_writer *records, uintptr_t code,
                                 size_t code_size);

void ju_close_perf_file(ju_perf_file *file);

/* Closes and removes a file that was created in `directory`. */
void ju_abandon_perf_file(ju_perf_file *file, const char *directory);

#endif
