/* Source locations: the file, line, column and inlined calls that each instruction came from.
 *
 * Backtraces, debuggers and perf all show what is described here. docs/source.md is the guide. */
#ifndef JITUNWIND_SOURCE_H
#define JITUNWIND_SOURCE_H

#include "emit.h"
#include "remote.h"

JU_BEGIN_DECLS

#define JU_MAX_LOCATIONS (1 << 24)
#define JU_MAX_INLINED_CALLS (1 << 20)
#define JU_MAX_INLINE_DEPTH 1024
#define JU_MAX_SOURCE_TEXT (1 << 28) /* bytes in a function's distinct files and inlined names */
#define JU_MAX_REMOVED_FUNCTIONS (1 << 24)

/* ---- Describing. As for emit.h: strings are copied, and the builder keeps the first error. ----
 */

/* One inlined call in the function being described. 0 stands for that function itself. */
typedef uint32_t ju_inline_site;

typedef struct ju_source_location {
    const char *file;    /* NULL for the file in force: see ju_set_source_file */
    uint32_t line;       /* from 1; 0 for code that belongs to no line */
    uint32_t column;     /* from 1; 0 if not known */
    ju_inline_site site; /* the inlined call whose body this is in */
    uint32_t reserved[3];
} ju_source_location;

/* Says that the function `name` was inlined at `call`, and returns the site for the locations in
 * its body, or 0 on failure. `name` may be NULL. Lookups give `user_data` back.
 * Threads: one at a time for each builder. Signals: unsafe. */
JU_API ju_inline_site ju_add_inlined_call(ju_builder *builder, const char *name, void *user_data,
                                          const ju_source_location *call);

/* The code from `offset` up to the next location's offset came from here. Locations may be added in
 * any order, and mixed with ju_add_line. Of several at one offset, lookups give the last added.
 * Threads: one at a time for each builder. Signals: unsafe. */
JU_API void ju_add_location(ju_builder *builder, size_t offset, const ju_source_location *location);

/* ---- Looking up ---- */

/* One frame as the source has it: an inlined call, or the registered function. */
typedef struct ju_source_frame {
    const char *name; /* this and `file` are "" if not known */
    const char *file;
    void *user_data; /* of the inlined call, or of the registered function */
    uint32_t line;   /* where this frame is; 0 if not known */
    uint32_t column;
    bool is_inlined;
    uintptr_t reserved[2];
} ju_source_frame;

/* Copies up to `max` of the source frames at `function->offset`, innermost first. The last is the
 * registered function, so there is one even without locations. Returns how many there are, or 0 if
 * the function is gone. Read their strings only while the function cannot be removed; otherwise
 * use ju_copy_source_text. Threads: any. Signals: safe. */
JU_API size_t ju_find_source_frames(const ju_function *function, ju_source_frame *frames,
                                    size_t max);

/* Copies the name or file of a frame that was found in `function`, cut to fit and terminated.
 * JU_ERR_STALE if the function is gone. Threads: any. Signals: safe. */
JU_API ju_status ju_copy_source_text(const ju_function *function, const char *text, char *buffer,
                                     size_t size);

/* ---- Naming samples later. A pc can come to mean other code, but the id and the offset that
 * ju_lookup gave for it never do. ---- */

/* From now on keeps the names and locations of the `count` functions that were removed last, as far
 * as they fit in `bytes`. A count of 0, or ju_release_memory, ends this and frees what is kept.
 * Threads: any. Signals: unsafe. */
JU_API ju_status ju_keep_removed_functions(size_t count, size_t bytes);

/* As ju_find_source_frames, for a function that is registered or has been kept; otherwise
 * JU_ERR_STALE. The number of frames goes to `*count`. Their strings are copied to `buffer`, cut to
 * fit; it has at least two bytes for each of `max`. Threads: any. Signals: unsafe. */
JU_API ju_status ju_recall_source_frames(ju_function_id id, size_t offset, ju_source_frame *frames,
                                         size_t max, size_t *count, char *buffer, size_t size);

/* ---- In another process or a core file ---- */

/* As ju_source_frame. The strings are copies, good until the next ju_remote_find_source_frames. */
typedef struct ju_remote_source_frame {
    const char *name;
    const char *file;
    uint64_t user_data;
    uint32_t line;
    uint32_t column;
    bool is_inlined;
    uint64_t reserved[2];
} ju_remote_source_frame;

/* As ju_find_source_frames, with the number in `*count`. JU_ERR_STALE if the function is gone.
 * Threads: one at a time for each ju_remote. Signals: unsafe. */
JU_API ju_status ju_remote_find_source_frames(ju_remote *remote, const ju_remote_function *function,
                                              ju_remote_source_frame *frames, size_t max,
                                              size_t *count);

JU_END_DECLS
#endif
