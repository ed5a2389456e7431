/* Runs jitunwind-infer on a copy of the code, and keeps the result until the code changes. */
#include "tools/stack/inferred.h"

#include "base/hash.h"
#include "base/memory.h"
#include "jitunwind/infer.h"
#include "remote/remote.h"
#include "tools/stack/frame_table.h"

enum { LARGEST_FUNCTION = 1 << 16, MOST_TABLES = 1 << 16 };

/* Leaves the table empty on failure. */
static void infer(ju_arch arch, const ju_writer *code, uint64_t start, frame_table *table) {
    ju_builder *builder = ju_builder_new(arch);
    ju_encoder *encoder = ju_encoder_new();
#if JU_HAS_INFER
    ju_describe_code_with(builder, code->bytes, code->size, &(ju_code_options){.address = start});
#endif
    if (JU_HAS_INFER && ju_encode(encoder, builder, start, code->size) == JU_OK) {
        ju_section section = ju_encoder_section(encoder);
        frame_table_of_eh_frame(table, &section);
    }
    ju_encoder_free(encoder);
    ju_builder_free(builder);
}

bool inferred_rules_find(inferred_rules *rules, ju_remote *remote, const code_place *function,
                         uint64_t address, ju_fde *fde) {
    if (rules->tables.count == MOST_TABLES)
        inferred_rules_free(rules);
    ju_writer_clear(&rules->code);
    if (!function->size || function->size > LARGEST_FUNCTION ||
        ju_remote_append(remote, function->start, function->size, &rules->code))
        return false;
    uintptr_t key = (uintptr_t)ju_mix_bytes(function->start, rules->code.bytes, rules->code.size);
    frame_table *table = ju_pointer(ju_map_next(&rules->tables, key, &(size_t){0}));
    if (!table) {
        table = ju_allocate_zeroed(sizeof *table);
        infer(ju_remote_arch(remote), &rules->code, function->start, table);
        ju_map_add(&rules->tables, key, (uintptr_t)table);
    }
    return frame_table_find(table, address, 0, fde);
}

void inferred_rules_free(inferred_rules *rules) {
    for (size_t i = 0; i < rules->tables.capacity; i++) {
        frame_table *table = ju_pointer(rules->tables.entries[i].value);
        if (table) {
            frame_table_free(table);
            ju_free(table, sizeof *table);
        }
    }
    ju_map_free(&rules->tables);
    ju_writer_free(&rules->code);
}
