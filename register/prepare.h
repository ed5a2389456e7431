/* Creating records before they are published, and freeing them once they are out of the lookup
 * table. Callers hold the library's lock. */
#ifndef JU_REGISTER_PREPARE_H
#define JU_REGISTER_PREPARE_H

#include "emit/builder.h"
#include "jitinfo/detail.h"

/* Records linked by `next`. Zero is an empty list. */
typedef struct ju_record_list {
    uint32_t first;
    uint32_t last;
} ju_record_list;

/* Appends a record that has only this range and these flags. If `*id` is 0 the record begins a new
 * function and `*id` is set; otherwise it is a further fragment of that function. */
ju_status ju_append_record(ju_record_list *list, uintptr_t start, size_t size, uint32_t flags,
                           ju_function_id *id);

/* Gives a finished builder our personality routine if it needs that, and returns the JU_RECORD_
 * flags that follow from its rules and clauses. */
uint32_t ju_choose_personality(ju_builder *builder);

/* Appends a record for each fragment of a finished builder. On failure the list may have some. */
ju_status ju_prepare_function(ju_record_list *list, ju_builder *builder, const char *name,
                              uint32_t flags, ju_function_id *id);

/* A shape (a shared CIE and FDE) and a detail block. Either may be NULL. */
typedef struct ju_description {
    const uint8_t *fde;
    const ju_detail *detail;
} ju_description;

/* An empty description, or NULL if there is no memory. Whatever is put in it is freed when the live
 * function at `first` is removed. */
ju_description *ju_add_older_description(uint32_t first);

/* Frees records that are out of the table, and all that they own. */
void ju_discard_records(uint32_t first);

#endif
