/* The two files that perf reads. Callers hold the library's lock.
 *
 * Opening an open file does nothing. `first` is the index of a live batch's first record. Only a
 * forked child closes the files, since one process cannot create its jitdump twice. */
#ifndef JU_PERFJIT_PERF_H
#define JU_PERFJIT_PERF_H

#include "jitinfo/view.h"

ju_status ju_open_perf_map(void);
ju_status ju_write_perf_map(uint32_t first);
void ju_close_perf_map(void);

ju_status ju_open_jitdump(void);
ju_status ju_write_jitdump(uint32_t first);
void ju_close_jitdump(void);

/* Writes the functions in a range again, with their code as it is now. */
ju_status ju_rewrite_jitdump(uintptr_t start, size_t size);

/* An upper bound on the bytes that perf will assign to unwind rules after any fragment of the
 * builder's function. It needs no lock. */
size_t ju_jitdump_padding(const ju_builder *builder);

/* The same for all the functions of a JU_BATCH_PERF_PADDED section, whose FDEs have this size. */
size_t ju_jitdump_section_padding(size_t fde_bytes);

#endif
