/* What can be had from DWARF without libdw: no lines, and .debug_frame if it is not compressed. */
#include "tools/stack/debug_info.h"

const bool debug_info_is_built_in = false;

debug_info *debug_info_open(const elf_image *object, const elf_image *shared) {
    (void)object;
    (void)shared;
    return NULL;
}

void debug_info_close(debug_info *info) {
    (void)info;
}

void debug_info_describe(debug_info *info, uint64_t address, byte_pool *strings,
                         code_place *result) {
    (void)info;
    (void)address;
    (void)strings;
    (void)result;
}

void debug_info_copy_frames(const elf_image *object, ju_writer *out) {
    Elf64_Shdr section;
    if (image_find_section(object, ".debug_frame", &section) &&
        !(section.sh_flags & SHF_COMPRESSED) && image_contents(object, &section))
        ju_put_bytes(out, image_contents(object, &section), (size_t)section.sh_size);
}
