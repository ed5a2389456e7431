/* Implements self_test.h. Each trial registers a few FDEs for addresses inside this library, and
 * looks them up. */
#include "register/system/self_test.h"

#include "arch/host.h"
#include "base/dwarf_constants.h"
#include "emit/frame.h"

#include <stdalign.h>

/* Enough ranges to split the root of libgcc's b-tree several times. */
enum { TRIAL_RANGES = 32, TRIAL_STRIDE = 16, TRIAL_SIZE = 10 };

/* Addresses that no other table can describe. */
static alignas(TRIAL_STRIDE) uint8_t trial_code[(TRIAL_RANGES + 1) * TRIAL_STRIDE];

typedef struct trial_table {
    alignas(uintptr_t) uint8_t bytes[112];
    void *first_fde; /* every unwinder accepts this in place of the table's start */
} trial_table;

static uintptr_t trial_address(size_t range) {
    return (uintptr_t)trial_code + (range + 1) * TRIAL_STRIDE;
}

/* `count` is 1 or 2. */
static void write_trial_table(trial_table *table, uintptr_t start, size_t count) {
    ju_writer out = {.bytes = table->bytes, .capacity = sizeof table->bytes};
    ju_fde frame = {.section.bytes = table->bytes,
                    .size = TRIAL_SIZE,
                    .cie = {.code_align = 1,
                            .data_align = JU_HOST_CPU.data_align,
                            .return_column = JU_HOST_CPU.return_column,
                            .address_size = sizeof(uintptr_t)}};
    ju_put_cie(&out, &frame, DW_EH_PE_absptr);
    table->first_fde = table->bytes + out.size;
    for (size_t i = 0; i < count; i++) {
        frame.start = start + i * TRIAL_STRIDE;
        ju_put_fde(&out, &frame, 0, DW_EH_PE_absptr, 0);
    }
    ju_put_uint(&out, 0, 4);
}

static void add_trial_table(const ju_unwinder_calls *calls, trial_table *table, uintptr_t start,
                            size_t count) {
    write_trial_table(table, start, count);
    calls->add(table->first_fde);
}

static bool finds_last_byte(const ju_unwinder_calls *adder, const ju_unwinder_calls *finder,
                            uintptr_t start, size_t count) {
    trial_table table;
    add_trial_table(adder, &table, start, count);
    bool found = ju_unwinder_finds(finder, start + (count - 1) * TRIAL_STRIDE + TRIAL_SIZE - 1);
    adder->remove(table.first_fde);
    return found;
}

bool ju_unwinders_share_frames(const ju_unwinder_calls *known, const ju_unwinder_calls *other) {
    return finds_last_byte(known, other, trial_address(0), 1);
}

bool ju_unwinder_takes_objects(const ju_unwinder_calls *calls) {
    if (!calls->add_with_object || !calls->remove_with_object)
        return false;
    trial_table table;
    ju_libgcc_object object;
    write_trial_table(&table, trial_address(0), 1);
    calls->add_with_object(table.first_fde, &object);
    bool found = ju_unwinder_finds(calls, trial_address(0));
    return calls->remove_with_object(table.first_fde) == &object && found;
}

bool ju_unwinder_takes_tables(const ju_unwinder_calls *calls) {
    return finds_last_byte(calls, calls, trial_address(0), 2);
}

bool ju_unwinder_sorts_late(const ju_unwinder_calls *calls) {
    trial_table table;
    uintptr_t given = trial_address(0);
    uintptr_t changed = trial_address(1);
    add_trial_table(calls, &table, given, 1);
    uint8_t *start = (uint8_t *)table.first_fde + JU_FDE_START;
    memcpy(start, &changed, sizeof changed);
    bool found = ju_unwinder_finds(calls, changed);
    memcpy(start, &given, sizeof given);
    calls->remove(table.first_fde);
    return found;
}

bool ju_unwinder_loses_reused_addresses(const ju_unwinder_calls *calls) {
    trial_table tables[TRIAL_RANGES];
    for (size_t i = 0; i < TRIAL_RANGES; i++)
        add_trial_table(calls, &tables[i], trial_address(i), 1);
    bool loses = false;
    for (size_t i = 0; i < TRIAL_RANGES && !loses; i++) {
        calls->remove(tables[i].first_fde);
        loses = !finds_last_byte(calls, calls, trial_address(i) - 4, 1);
        calls->add(tables[i].first_fde);
    }
    for (size_t i = 0; i < TRIAL_RANGES; i++)
        calls->remove(tables[i].first_fde);
    return loses;
}
