/* Pointers in the DW_EH_PE encodings. */
#ifndef JU_DWARF_POINTER_H
#define JU_DWARF_POINTER_H

#include "arch/cpu.h"
#include "base/reader.h"

/* What encoded pointers are relative to. Readers' offsets count from the start of the section. */
typedef struct ju_pointer_bases {
    const ju_section *section;
    uint64_t function;
    unsigned word_size;
} ju_pointer_bases;

/* Returns a reader of the section from `at` on, and fills in its bases. The reader has already
 * failed if the CPU is unknown. */
JU_INLINE ju_reader ju_open_section(const ju_section *section, size_t at, ju_pointer_bases *bases) {
    const ju_cpu *cpu = ju_cpu_of(section->arch);
    ju_reader reader = ju_reader_of(section->bytes, 0, section->size);
    *bases = (ju_pointer_bases){.section = section, .word_size = cpu ? cpu->word_size : 8};
    if (!cpu)
        ju_reader_fail(&reader, JU_ERR_ARGUMENT, 0, "the section's CPU is unknown");
    ju_seek(&reader, at);
    return reader;
}

/* Passes on the failure of a reader of some other part of the section. */
static inline void ju_reader_inherit(ju_reader *reader, const ju_reader *part) {
    if (!ju_reader_ok(part))
        ju_reader_fail(reader, part->error.status, part->error.offset, part->error.reason);
}

/* Reads only the number, by the low four bits of `encoding`. */
uint64_t ju_read_encoded_number(ju_reader *reader, unsigned encoding, unsigned word_size);

/* As in libgcc, a stored 0 is a null pointer whatever the base. DW_EH_PE_omit reads nothing. */
ju_encoded_pointer ju_read_pointer(ju_reader *reader, unsigned encoding,
                                   const ju_pointer_bases *bases);

/* Returns the size of an encoded pointer, or 0 if it varies or the encoding is unknown. */
size_t ju_encoded_size(unsigned encoding, unsigned word_size);

#endif
