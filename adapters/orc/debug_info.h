/* The lines and inlined calls in an object's DWARF, as source locations for its functions. */
#ifndef JU_ADAPTERS_ORC_DEBUG_INFO_H
#define JU_ADAPTERS_ORC_DEBUG_INFO_H

#include "adapters/orc/object.h"
#include "jitunwind/emit.h"

typedef struct ju_orc_debug_info ju_orc_debug_info;

/* Reads an object whose sections have been placed. NULL if there is no memory. DWARF that is
 * missing or damaged only gives fewer locations, since the code runs just as well without. */
ju_orc_debug_info *ju_orc_read_debug_info(const ju_orc_object *object);
void ju_orc_free_debug_info(ju_orc_debug_info *info);

/* Adds the locations of the function at `start`. Call it at most once for each function. */
void ju_orc_add_locations(ju_orc_debug_info *info, ju_builder *builder, uintptr_t start,
                          size_t size);

#endif
