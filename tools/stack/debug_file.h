/* Finds the separate file that holds a module's debug information, on this machine alone. */
#ifndef JU_TOOLS_STACK_DEBUG_FILE_H
#define JU_TOOLS_STACK_DEBUG_FILE_H

#include "tools/stack/image.h"
#include "tools/stack/target.h"

/* `file` is the module's own, which may be absent. So is the result, if nothing is found. */
elf_image find_debug_file(const stack_target *target, const ju_remote_module *module,
                          const elf_image *file);

/* The file into which dwz moved what several debug files share. `path` is the module's. */
elf_image find_shared_debug_file(const stack_target *target, const char *path,
                                 const elf_image *debug);

#endif
