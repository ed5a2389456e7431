/* Reading language-specific data areas, which say where exceptions land: the Itanium one of gcc and
 * clang, and Mono's two. One interface reads all three.
 *
 * Nothing here allocates, reads outside the bytes given, or follows a pointer found in them.
 * A call that fails leaves its cursor alone. `error` may be NULL. Threads: any. Signals: safe. */
#ifndef JITUNWIND_LSDA_H
#define JITUNWIND_LSDA_H

#include "decode.h"

JU_BEGIN_DECLS

typedef enum ju_lsda_format {
    /* Mono's if its magic number is there, else Itanium. Mono's older layout has none when the
     * method has no `this`, and must then be named. */
    JU_LSDA_DETECT = 0,
    JU_LSDA_ITANIUM,
    JU_LSDA_MONO,
    JU_LSDA_MONO_OLD,
    JU_LSDA_OPAQUE /* for an import: never read it */
} ju_lsda_format;

typedef struct ju_lsda {
    ju_section section;
    uint64_t function;
    uint64_t pad_base;    /* the address that landing pads count from */
    ju_extent call_sites; /* the action table follows */
    size_t type_base;     /* the end of the type table; 0 if there is none */
    ju_lsda_format format;
    ju_reg this_register; /* Mono: `this` is saved at this register plus this_offset */
    int32_t this_offset;
    bool has_this;
    uint8_t call_site_encoding;
    uint8_t type_encoding;
    uint8_t reserved[17];
} ju_lsda;

typedef struct ju_call_site {
    uint64_t start; /* [start, end) are offsets in the function */
    uint64_t end;
    uint64_t pad;  /* an address; 0 if exceptions just pass */
    size_t offset; /* of the record in the LSDA */
    uint64_t internal[3];
    uint64_t reserved;
} ju_call_site;

typedef enum ju_action_kind {
    JU_ACTION_CLEANUP = 0,
    JU_ACTION_CATCH,
    JU_ACTION_SPECIFICATION, /* entered for the types that it does not list */
    JU_ACTION_MONO_CLAUSE    /* the method's IL clause number `selector` says what it is */
} ju_action_kind;

typedef struct ju_action {
    ju_action_kind kind;
    int32_t selector;        /* what the pad expects in its second register */
    ju_encoded_pointer type; /* of a catch; 0 takes everything */
    uint64_t internal;
    uint64_t reserved;
} ju_action;

/* Decodes the header of the LSDA that starts `section`. `function` is the start of its FDE. */
JU_API ju_status ju_decode_lsda(const ju_section *section, uint64_t function, ju_lsda_format format,
                                ju_lsda *lsda, ju_decode_error *error);

/* Decodes the call site at `*cursor`, which starts at 0, and advances. JU_END after the last. */
JU_API ju_status ju_next_call_site(const ju_lsda *lsda, size_t *cursor, ju_call_site *site,
                                   ju_decode_error *error);

/* The call site that covers an offset in the function. JU_NOT_FOUND means, in C++, that no
 * exception may pass there. */
JU_API ju_status ju_find_call_site(const ju_lsda *lsda, uint64_t offset, ju_call_site *site,
                                   ju_decode_error *error);

/* Takes the site's next action, innermost first; `site` is the cursor. JU_END after the last. A
 * site with a pad has at least one, and a site without has none. */
JU_API ju_status ju_next_action(const ju_lsda *lsda, ju_call_site *site, ju_action *action,
                                ju_decode_error *error);

/* Takes the next type that a specification lists; `action` is the cursor. JU_END after the last. */
JU_API ju_status ju_next_listed_type(const ju_lsda *lsda, ju_action *action,
                                     ju_encoded_pointer *type, ju_decode_error *error);

/* ---- The "mono EH frame": the table of one ahead-of-time module. ---- */

typedef struct ju_mono_eh_frame {
    ju_section section;
    ju_cie cie;
    size_t count; /* of entries, which are in code order */
    size_t table_offset;
    uint32_t last_code_size; /* each other method reaches to the next one */
    uint32_t reserved[3];
} ju_mono_eh_frame;

/* Decodes the table's header and its one CIE. */
JU_API ju_status ju_decode_mono_eh_frame(const ju_section *section, ju_mono_eh_frame *table,
                                         ju_decode_error *error);

/* The method that an entry describes, or -1 past the last entry. */
JU_API int32_t ju_mono_method_index(const ju_mono_eh_frame *table, size_t entry);

/* An entry as an FDE, for ju_row_at or ju_import_fde. The table holds no code addresses, so the
 * caller says where the method is. Its LSDA, if any, is within the table. */
JU_API ju_status ju_decode_mono_fde(const ju_mono_eh_frame *table, size_t entry, uint64_t start,
                                    uint64_t size, ju_fde *fde, ju_decode_error *error);

JU_END_DECLS
#endif
