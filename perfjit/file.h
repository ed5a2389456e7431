/* The file under a jitdump. We are its only writer, and it holds only whole records. */
#ifndef JU_PERFJIT_FILE_H
#define JU_PERFJIT_FILE_H

#include "base/error.h"
#include "base/writer.h"

/* A zeroed struct is a closed file. */
typedef struct ju_perf_file {
    bool is_open;
    int descriptor;
    uint64_t size;
    char name[32];
} ju_perf_file;

/* Creates <directory>/jit-<pid>.dump, which only the user can read. If anything has that name, even
 * a symbolic link, it is left alone and the result is JU_ERR_BUSY. */
ju_status ju_create_perf_file(ju_perf_file *file, const char *directory);

/* Appends `records` and then `code_size` bytes from `code`. If that fails, it appends nothing. Code
 * that cannot be read comes out as zeros. It clears `records`. */
ju_status ju_append_to_perf_file(ju_perf_file *file, ju_writer *records, uintptr_t code,
                                 size_t code_size);

void ju_close_perf_file(ju_perf_file *file);

/* Closes and removes a file that was created in `directory`. */
void ju_abandon_perf_file(ju_perf_file *file, const char *directory);

#endif
