/* LSDAs in each format, decoded from a section and imported from live memory. */
#include "tests/fuzz/fuzz.h"

#include <jitunwind/import.h>

#include <string.h>
#include <sys/mman.h>

enum { FUNCTION = 0x40000000, AREA = 1 << 16, MOST_STEPS = 1 << 14 };

/* The number of actions, or SIZE_MAX if there are very many or an error. */
static size_t decode_all(const ju_lsda *lsda) {
    const ju_section *section = &lsda->section;
    ju_decode_error error = {0};
    ju_call_site site;
    ju_status status;
    size_t steps = 0;
    size_t actions = 0;
    for (size_t cursor = 0;
         fuzz_decoded(status = ju_next_call_site(lsda, &cursor, &site, &error), &error, section);) {
        ju_action action;
        for (; fuzz_decoded(status = ju_next_action(lsda, &site, &action, &error), &error, section);
             actions++) {
            ju_encoded_pointer type;
            while (fuzz_decoded(ju_next_listed_type(lsda, &action, &type, &error), &error, section))
                steps++;
            if (++steps > MOST_STEPS)
                return SIZE_MAX;
        }
        if (status != JU_END)
            return SIZE_MAX;
    }
    if (ju_find_call_site(lsda, 16, &site, NULL) == JU_OK)
        FUZZ_CHECK(site.start <= 16 && 16 < site.end);
    return status == JU_END ? actions : SIZE_MAX;
}

/* A copy that ends at an unreadable page. */
static ju_section place_live(ju_section section) {
    static uint8_t *area;
    if (!area) {
        area = mmap(NULL, 2 * AREA, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        FUZZ_CHECK(mprotect(area, AREA, PROT_READ | PROT_WRITE) == 0);
    }
    section.size = section.size < AREA ? section.size : AREA;
    section.bytes = memcpy(area + AREA - section.size, section.bytes, section.size);
    section.address = (uintptr_t)section.bytes;
    return section;
}

/* An import that succeeds has a clause for each action. */
static void import_lsda(const ju_section *live, ju_lsda_format format, size_t actions) {
    ju_fde fde = {.section = *live,
                  .cie = {.address_size = sizeof(void *), .code_align = 1},
                  .start = FUNCTION,
                  .size = 0x10000,
                  .lsda.value = live->address};
    ju_batch *batch = ju_batch_new(JU_BATCH_INDEX_ONLY);
    ju_import_fde(batch, &fde, &(ju_import_options){.lsda_format = format});
    ju_handle handle = 0;
    if (ju_register_batch(batch, &handle) == JU_OK && actions != SIZE_MAX) {
        ju_function function;
        ju_clause clause;
        FUZZ_CHECK(ju_lookup_id(handle, &function));
        FUZZ_CHECK(ju_get_clause(&function, (ju_clause_id)actions, &clause) == JU_END);
        FUZZ_CHECK(!actions || !format ||
                   ju_get_clause(&function, (ju_clause_id)actions - 1, &clause) == JU_OK);
    }
    ju_deregister(handle);
    ju_batch_free(batch);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    ju_section section = place_live(fuzz_section(data, size));
    ju_lsda_format format = size ? (ju_lsda_format)(data[0] >> 6) : JU_LSDA_DETECT;
    ju_decode_error error = {0};
    ju_lsda lsda;
    bool decoded =
        fuzz_decoded(ju_decode_lsda(&section, FUNCTION, format, &lsda, &error), &error, &section);
    size_t actions = decoded ? decode_all(&lsda) : SIZE_MAX;
    /* An indirect type could lead to any of the sanitizer's forbidden bytes. */
    bool may_be_indirect = decoded && lsda.type_base && lsda.type_encoding & 0x80;
    if (section.arch == JU_ARCH_HOST && !may_be_indirect)
        import_lsda(&section, format, actions);
    return 0;
}
