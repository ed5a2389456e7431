/* What /proc says about another process. Failures set the error message. */
#ifndef JU_OS_PROC_H
#define JU_OS_PROC_H

#include "base/writer.h"
#include "jitunwind/status.h"

/* Turns errno into a status, with the message "cannot <action> <id>: <cause>". */
ju_status ju_process_failure(const char *action, int32_t id);

/* Replaces `out` with the first `size` bytes or more of the program that thread `id` runs. */
ju_status ju_read_process_program(int32_t id, size_t size, ju_writer *out);

/* Visits each file that is mapped from its start and has code, and the vDSO, until a visit fails.
 * `path` opens the file from here, and is NULL for the vDSO. `visit` sets `*end` to the end of the
 * module if it finds one at `start`. `text` is for scratch. */
typedef ju_status ju_mapped_file_visitor(void *context, uint64_t start, const char *path,
                                         uint64_t *end);
ju_status ju_each_mapped_file(int32_t id, ju_writer *text, ju_mapped_file_visitor *visit,
                              void *context);

typedef struct ju_task_facts {
    bool has_ended;
    long process;
    long parent;
    long tracer;
} ju_task_facts;

/* What is not known is 0. It allocates nothing, so that a process can always be released. */
ju_task_facts ju_facts_of_task(int32_t id);

#endif
