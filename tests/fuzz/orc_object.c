/* The ORC adapter's reader of ELF objects, through all that a link does with it. */
#include "adapters/orc/object.h"
#include "tests/fuzz/fuzz.h"

#include <stdlib.h>
#include <string.h>

/* As LLVM does: each section that takes memory is given an address under its label. */
static void place_sections(ju_orc_object *object, const ju_orc_object *labelled) {
    FUZZ_CHECK(labelled->section_count == object->section_count);
    for (size_t i = 0; i < labelled->section_count; i++) {
        const ju_orc_section *section = &labelled->sections[i];
        if (!i || !(section->sh_flags & SHF_ALLOC))
            continue;
        ju_orc_place_section(object, ju_orc_section_name(labelled, section), (void *)(i + 1),
                             SIZE_MAX);
        FUZZ_CHECK(object->sections[i].sh_addr == i + 1);
    }
}

static void check_functions(const ju_orc_object *object) {
    size_t count;
    ju_orc_symbol *functions = ju_orc_list_functions(object, &count);
    for (size_t i = 0; i < count; i++) {
        FUZZ_CHECK(strlen(functions[i].name) < object->size);
        FUZZ_CHECK(i == 0 || functions[i].start > functions[i - 1].start);
    }
    free(functions);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    ju_orc_object object, labelled;
    if (ju_orc_read_object(&object, data, size))
        return 0;
    free(ju_orc_measure_fdes(&object));
    size_t labelled_size;
    void *bytes = ju_orc_edit_for_linker(&object, &labelled_size);
    FUZZ_CHECK(!ju_orc_read_object(&labelled, bytes, labelled_size));
    place_sections(&object, &labelled);
    check_functions(&object);
    free(bytes);
    ju_orc_free_object(&labelled);
    ju_orc_free_object(&object);
    return 0;
}
