/* Source lines, inlined calls and .debug_frame from an image's DWARF. debug_info.c reads it with
 * libdw, and no_debug_info.c stands in where that is not installed. */
#ifndef JU_TOOLS_STACK_DEBUG_INFO_H
#define JU_TOOLS_STACK_DEBUG_INFO_H

#include "tools/stack/image.h"
#include "tools/stack/place.h"

extern const bool debug_info_is_built_in;

typedef struct debug_info debug_info;

/* NULL if there is none. `shared` is the file that dwz made, which may be absent. The images must
 * outlive the result, and their debug sections are changed. */
debug_info *debug_info_open(const elf_image *object, const elf_image *shared);
void debug_info_close(debug_info *info);

/* Sets the position and the inlined calls of `result`. `address` is one of the image's own. */
void debug_info_describe(debug_info *info, uint64_t address, byte_pool *strings,
                         code_place *result);

/* Appends the image's .debug_frame, uncompressed, if it has one. */
void debug_info_copy_frames(const elf_image *object, ju_writer *out);

#endif
