/* Reading ELF. */
#ifndef JU_ELF_READER_H
#define JU_ELF_READER_H

#include "base/compiler.h"

#include <elf.h>
#include <stdbool.h>
#include <string.h>

/* The contents of a note segment, and how far they have been read. */
typedef struct ju_elf_notes {
    const uint8_t *bytes;
    size_t size;
    uint64_t alignment; /* the segment's */
    size_t next;
} ju_elf_notes;

/* The value of the next note with this owner and type, or NULL. */
static inline const uint8_t *ju_elf_next_note(ju_elf_notes *notes, const char *owner, uint32_t type,
                                              uint32_t *size) {
    size_t alignment = notes->alignment == 8 ? 8 : 4;
    Elf32_Nhdr head; /* Both classes have the same. */
    while (notes->next + sizeof head <= notes->size) {
        memcpy(&head, notes->bytes + notes->next, sizeof head);
        size_t name = notes->next + sizeof head;
        size_t value = ju_align_up(name + head.n_namesz, alignment);
        if (head.n_namesz > notes->size || value > notes->size ||
            head.n_descsz > notes->size - value)
            break;
        notes->next = ju_align_up(value + head.n_descsz, alignment);
        if (head.n_type == type && head.n_namesz == strlen(owner) + 1 &&
            !memcmp(notes->bytes + name, owner, strlen(owner) + 1)) {
            *size = head.n_descsz;
            return notes->bytes + value;
        }
    }
    return NULL;
}

#endif
