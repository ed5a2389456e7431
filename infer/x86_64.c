/* x86-64 instructions.
 *
 * Even Zydis's minimal mode takes longer than all the rest of the analysis. But generators use few
 * forms of instruction, so Zydis decodes each once, and a trie that all threads share keeps it.
 * An entry of the trie is written once, with a release, after what it leads to. When the trie is
 * full, further forms are decoded each time. */
#include "infer/x86_form.h"

#include <stdatomic.h>
#include <string.h>

/* An entry is 0, the number of the table for the next byte, or FIRST_FORM plus a form's number. */
typedef _Atomic uint16_t trie_entry;
enum { MOST_TABLES = 1 << 13, FIRST_FORM = MOST_TABLES, MOST_FORMS = 1 << 15 };

static trie_entry first_two_bytes[1 << 16];
static trie_entry tables[MOST_TABLES][256];
static x86_form forms[MOST_FORMS];
static atomic_uint table_count = 1, form_count;

static unsigned read_entry(trie_entry *entry) {
    return atomic_load_explicit(entry, memory_order_acquire);
}

/* Fills an empty entry, and returns what it then holds, which may be another thread's. */
static unsigned fill_entry(trie_entry *entry, unsigned with) {
    uint16_t found = 0;
    return atomic_compare_exchange_strong(entry, &found, (uint16_t)with) ? with : found;
}

/* The next free number, or `limit` if there is none. */
static unsigned claim(atomic_uint *count, unsigned limit) {
    unsigned number = atomic_load(count) < limit ? atomic_fetch_add(count, 1) : limit;
    return number < limit ? number : limit;
}

static void keep_form(const uint8_t *bytes, const x86_form *form) {
    trie_entry *entry = &first_two_bytes[bytes[0] << 8 | bytes[1]];
    for (unsigned at = 2; at < form->key_length; at++) {
        unsigned table = read_entry(entry);
        if (!table && (table = claim(&table_count, MOST_TABLES)) < MOST_TABLES)
            table = fill_entry(entry, table);
        if (table >= MOST_TABLES)
            return;
        entry = &tables[table][bytes[at]];
    }
    unsigned number = claim(&form_count, MOST_FORMS);
    if (number == MOST_FORMS)
        return;
    forms[number] = *form;
    fill_entry(entry, FIRST_FORM + number);
    for (unsigned second = 0; second < 256 && form->key_length == 1; second++)
        fill_entry(&first_two_bytes[bytes[0] << 8 | second], FIRST_FORM + number);
}

static inline unsigned complete(const x86_form *form, const uint8_t *bytes, instruction *result) {
    uint32_t raw;
    memcpy(&raw, bytes + form->number_at, sizeof raw);
    int64_t number = (int32_t)(raw << form->number_shift) >> form->number_shift;
    *result = form->code;
    result->value = (int32_t)(form->code.value + number * form->number_factor);
    return form->code.length;
}

static unsigned no_instruction(instruction *result) {
    *result = plain_instruction(OP_INVALID, 1);
    return 1;
}

/* The longest instruction, and the bytes that reading its number may go beyond it. */
enum { READ_AHEAD = 15 + 3 };

static __attribute__((noinline)) unsigned decode_new_form(const uint8_t *bytes,
                                                          instruction *result) {
    x86_form form;
    if (!ju_decode_x86_form(bytes, READ_AHEAD, &form))
        return no_instruction(result);
    keep_form(bytes, &form);
    return complete(&form, bytes, result);
}

static inline unsigned decode_with_room(const uint8_t *bytes, instruction *result) {
    unsigned entry = read_entry(&first_two_bytes[bytes[0] << 8 | bytes[1]]);
    /* A CPU cannot predict whether there is a third byte, so that is read in any case. */
    unsigned third = read_entry(&tables[entry % MOST_TABLES & -(entry < FIRST_FORM)][bytes[2]]);
    entry = third | (entry & -(entry >= FIRST_FORM));
    for (const uint8_t *next = bytes + 3; entry < FIRST_FORM; next++) {
        if (!entry)
            return decode_new_form(bytes, result);
        entry = read_entry(&tables[entry][*next]);
    }
    return complete(&forms[entry - FIRST_FORM], bytes, result);
}

static __attribute__((noinline)) unsigned decode_near_end(const uint8_t *bytes, size_t available,
                                                          instruction *result) {
    uint8_t padded[READ_AHEAD] = {0};
    memcpy(padded, bytes, available);
    unsigned length = decode_with_room(padded, result);
    return length <= available ? length : no_instruction(result);
}

static unsigned decode_x86_64(const uint8_t *bytes, size_t available, instruction *result) {
    return available >= READ_AHEAD ? decode_with_room(bytes, result)
                                   : decode_near_end(bytes, available, result);
}

#define CALLEE_SAVED                                                                               \
    (REGISTER_BIT(JU_X64_RBX) | REGISTER_BIT(JU_X64_RBP) | (register_mask)15 << JU_X64_R12)

const instruction_set ju_x86_64_instructions = {
    .arch = JU_ARCH_X86_64,
    .decode = decode_x86_64,
    .alignment = 1,
    .register_count = JU_X64_RIP + 1,
    .sp = JU_X64_RSP,
    .fp = JU_X64_RBP,
    .return_column = JU_X64_RIP,
    .result = JU_X64_RAX,
    .return_address_size = WORD,
    .red_zone = 128,
    .preserved = CALLEE_SAVED | REGISTER_BIT(JU_X64_RIP),
    .call_clobbers = 0xffff & ~(CALLEE_SAVED | REGISTER_BIT(JU_X64_RSP)),
};
