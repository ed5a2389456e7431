/* A file that the target is still appending to, with what it has written but not yet flushed. Mono
 * and V8 write through stdio and never flush, so their newest functions are only in that buffer. */
#ifndef JU_TOOLS_STACK_GROWING_FILE_H
#define JU_TOOLS_STACK_GROWING_FILE_H

#include "tools/stack/modules.h"

typedef struct growing_file {
    const char *path; /* NULL until it is open */
    ju_file file;
    ju_writer unflushed;
} growing_file;

/* Notices what has been written since the last call. */
void growing_file_update(growing_file *growing, module_set *modules);

/* The file and then the unflushed bytes. It points to `growing`. */
ju_elf_source growing_file_source(growing_file *growing);

void growing_file_close(growing_file *growing);

#endif
