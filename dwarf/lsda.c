/* Decodes language-specific data areas (LSDAs), in the Itanium format and in Mono's two.
 *
 * JU_ERR_TRUNCATED always means that the section, not a table in it, ended too early, because
 * borrowed.h answers that status by offering more bytes. */
#include "jitunwind/lsda.h"

#include "base/dwarf_constants.h"
#include "dwarf/pointer.h"

enum { MONO_RECORD_SIZE = 16 };

/* The words of ju_call_site.internal. */
enum { SITE_NEXT_ACTION, SITE_LOOP_MARK, SITE_ACTIONS_TAKEN };

/* Special values of SITE_NEXT_ACTION. No action has these offsets, as the header is there. */
enum { NO_MORE_ACTIONS, ONLY_A_CLEANUP };

static const uint8_t mono_magic[] = {0xcf, 0xde, 0xbf, 0xea, 0x04};

static ju_reader open_lsda(const ju_lsda *lsda, uint64_t at, ju_pointer_bases *bases) {
    ju_reader reader = ju_open_section(&lsda->section, 0, bases);
    bases->function = lsda->function;
    if (at > reader.end)
        ju_reader_fail(&reader, JU_ERR_TRUNCATED, reader.end, "an LSDA's table is past the end");
    ju_seek(&reader, at);
    return reader;
}

static size_t action_table_of(const ju_lsda *lsda) {
    return lsda->call_sites.offset + lsda->call_sites.size;
}

/* Whether the bytes from `at`, as far as there are any, are those of Mono's magic number. */
static bool starts_like_mono(const ju_reader *reader, size_t at) {
    size_t left = reader->end - at;
    return left && !memcmp(reader->bytes + at, mono_magic,
                           left < sizeof mono_magic ? left : sizeof mono_magic);
}

static ju_lsda_format detect_lsda_format(const ju_reader *reader) {
    if (starts_like_mono(reader, 0))
        return JU_LSDA_MONO;
    if (reader->end && reader->bytes[0] == DW_EH_PE_udata4 && starts_like_mono(reader, 1))
        return JU_LSDA_MONO_OLD;
    return JU_LSDA_ITANIUM;
}

static void expect_lsda_byte(ju_reader *reader, unsigned wanted, const char *reason) {
    size_t at = reader->at;
    if (ju_read_u8(reader) != wanted)
        ju_reader_fail(reader, JU_ERR_MALFORMED, at, reason);
}

static void read_mono_signature(ju_reader *reader) {
    for (size_t i = 0; i < sizeof mono_magic; i++)
        expect_lsda_byte(reader, mono_magic[i], "Mono's magic number is missing");
    size_t version_at = reader->at;
    if (ju_read_uleb(reader) != 1)
        ju_reader_fail(reader, JU_ERR_VERSION, version_at, "unknown version of Mono's LSDA");
}

/* Returns whether the location of a `this` argument follows. */
static bool read_mono_this_flag(ju_reader *reader) {
    size_t at = reader->at;
    unsigned encoding = ju_read_u8(reader);
    if (encoding != DW_EH_PE_udata4 && encoding != DW_EH_PE_omit)
        ju_reader_fail(reader, JU_ERR_MALFORMED, at, "unknown encoding of `this`");
    return encoding == DW_EH_PE_udata4;
}

static void read_mono_this(ju_reader *reader, ju_lsda *lsda) {
    size_t at = reader->at;
    expect_lsda_byte(reader, DW_OP_bregx, "`this` is not at a register plus an offset");
    uint64_t reg = ju_read_uleb(reader);
    int64_t offset = ju_read_sleb(reader);
    if (reg >= JU_MAX_REGISTERS || offset != (int32_t)offset)
        ju_reader_fail(reader, JU_ERR_MALFORMED, at, "the location of `this` is out of range");
    lsda->has_this = true;
    lsda->this_register = (ju_reg)reg;
    lsda->this_offset = (int32_t)offset;
}

static void take_call_sites(ju_reader *reader, ju_lsda *lsda, uint64_t size) {
    lsda->call_sites = (ju_extent){reader->at, (size_t)size};
    if (size > reader->end - reader->at)
        ju_reader_fail(reader, JU_ERR_TRUNCATED, reader->at,
                       "the call-site table runs past the end");
}

static void read_mono_header(ju_reader *reader, ju_lsda *lsda) {
    read_mono_signature(reader);
    if (read_mono_this_flag(reader))
        read_mono_this(reader, lsda);
    uint64_t count = ju_read_uleb(reader);
    ju_skip(reader, -(lsda->section.address + reader->at) % 4);
    take_call_sites(reader, lsda, count > UINT32_MAX ? UINT64_MAX : count * MONO_RECORD_SIZE);
}

static void read_pad_base(ju_reader *reader, ju_lsda *lsda, const ju_pointer_bases *bases) {
    unsigned encoding = ju_read_u8(reader);
    if (encoding == DW_EH_PE_omit)
        return;
    if (encoding & DW_EH_PE_indirect)
        ju_reader_fail(reader, JU_ERR_UNSUPPORTED, 0, "the base of landing pads is indirect");
    lsda->pad_base = ju_read_pointer(reader, encoding, bases).value;
}

/* Reads where the type and call-site tables are. That follows the base of landing pads, or in
 * Mono's older layout the location of `this`. */
static void read_itanium_tables(ju_reader *reader, ju_lsda *lsda, unsigned word_size) {
    size_t types_at = reader->at;
    lsda->type_encoding = ju_read_u8(reader);
    if (lsda->type_encoding != DW_EH_PE_omit) {
        if (!ju_encoded_size(lsda->type_encoding, word_size) ||
            (lsda->type_encoding & DW_EH_PE_base_mask) > DW_EH_PE_aligned)
            ju_reader_fail(reader, JU_ERR_MALFORMED, types_at, "invalid encoding of types");
        uint64_t distance = ju_read_uleb(reader);
        if (distance > INT32_MAX)
            ju_reader_fail(reader, JU_ERR_MALFORMED, types_at + 1, "the type table is too far");
        lsda->type_base = reader->at + (size_t)distance;
    }
    size_t sites_at = reader->at;
    unsigned encoding = lsda->call_site_encoding = ju_read_u8(reader);
    if (encoding > DW_EH_PE_sdata8 || encoding % 8 > DW_EH_PE_udata8)
        ju_reader_fail(reader, JU_ERR_MALFORMED, sites_at, "invalid encoding of call sites");
    uint64_t size = ju_read_uleb(reader);
    if (lsda->type_base && (lsda->type_base < reader->at || size > lsda->type_base - reader->at))
        ju_reader_fail(reader, JU_ERR_MALFORMED, sites_at + 1,
                       "the call-site table runs past the type table");
    take_call_sites(reader, lsda, size);
}

ju_status ju_decode_lsda(const ju_section *section, uint64_t function, ju_lsda_format format,
                         ju_lsda *lsda, ju_decode_error *error) {
    *lsda = (ju_lsda){.section = *section,
                      .function = function,
                      .pad_base = function,
                      .call_site_encoding = DW_EH_PE_udata4,
                      .type_encoding = DW_EH_PE_omit};
    ju_pointer_bases bases;
    ju_reader reader = open_lsda(lsda, 0, &bases);
    lsda->format = format == JU_LSDA_DETECT ? detect_lsda_format(&reader) : format;
    if (lsda->format == JU_LSDA_ITANIUM) {
        read_pad_base(&reader, lsda, &bases);
        read_itanium_tables(&reader, lsda, bases.word_size);
    } else if (lsda->format == JU_LSDA_MONO) {
        read_mono_header(&reader, lsda);
    } else if (lsda->format == JU_LSDA_MONO_OLD) {
        if (read_mono_this_flag(&reader)) {
            read_mono_signature(&reader);
            read_mono_this(&reader, lsda);
        }
        read_itanium_tables(&reader, lsda, bases.word_size);
    } else {
        ju_reader_fail(&reader, JU_ERR_ARGUMENT, 0, "not an LSDA format that can be decoded");
    }
    return ju_reader_finish(&reader, error);
}

/* Reads the record's last field, and returns where the site's first action is. */
static uint64_t read_first_action(ju_reader *reader, const ju_lsda *lsda) {
    size_t at = reader->at;
    if (lsda->format == JU_LSDA_MONO) {
        ju_skip(reader, 4);
        return at;
    }
    uint64_t action = ju_read_uleb(reader);
    if (action > INT32_MAX ||
        (action && lsda->type_base && action > lsda->type_base - action_table_of(lsda)))
        ju_reader_fail(reader, JU_ERR_MALFORMED, at, "an action is outside the action table");
    return action ? action_table_of(lsda) + action - 1 : ONLY_A_CLEANUP;
}

/* When clang splits a function, the parts' LSDAs follow each other and share an action table, to
 * which each claims that its call sites reach. So a part's call sites really end at the next
 * header, which is recognised by naming the same base of landing pads. */
static bool next_part_begins(const ju_lsda *lsda, ju_reader reader, const ju_pointer_bases *bases) {
    unsigned encoding = reader.bytes[0];
    if (encoding == DW_EH_PE_omit || lsda->format != JU_LSDA_ITANIUM)
        return false;
    return ju_read_uint(&reader, -reader.at % 4) == 0 && ju_read_u8(&reader) == encoding &&
           ju_read_pointer(&reader, encoding, bases).value == lsda->pad_base &&
           ju_reader_ok(&reader);
}

ju_status ju_next_call_site(const ju_lsda *lsda, size_t *cursor, ju_call_site *site,
                            ju_decode_error *error) {
    if (*cursor >= lsda->call_sites.size)
        return JU_END;
    ju_pointer_bases bases;
    size_t at = lsda->call_sites.offset + *cursor;
    ju_reader reader = open_lsda(lsda, at, &bases);
    reader.end = action_table_of(lsda);
    if (next_part_begins(lsda, reader, &bases))
        return JU_END;
    uint64_t start = ju_read_encoded_number(&reader, lsda->call_site_encoding, bases.word_size);
    uint64_t size = ju_read_encoded_number(&reader, lsda->call_site_encoding, bases.word_size);
    uint64_t pad = ju_read_encoded_number(&reader, lsda->call_site_encoding, bases.word_size);
    uint64_t action = read_first_action(&reader, lsda);
    if (size > UINT64_MAX - start)
        ju_reader_fail(&reader, JU_ERR_MALFORMED, at, "a call site's range wraps around");
    if (!pad && lsda->format == JU_LSDA_MONO)
        ju_reader_fail(&reader, JU_ERR_MALFORMED, at + 8, "a call site has no landing pad");
    if (reader.error.status == JU_ERR_TRUNCATED)
        reader.error = (ju_decode_error){.status = JU_ERR_MALFORMED,
                                         .offset = at,
                                         .reason = "a call site runs past the end of its table"};
    if (!ju_reader_ok(&reader))
        return ju_reader_finish(&reader, error);
    *site = (ju_call_site){.start = start, .end = start + size, .offset = at};
    if (pad) {
        site->pad = bases.word_size == 4 ? (uint32_t)(lsda->pad_base + pad) : lsda->pad_base + pad;
        site->internal[SITE_NEXT_ACTION] = action;
    }
    *cursor = reader.at - lsda->call_sites.offset;
    return JU_OK;
}

ju_status ju_find_call_site(const ju_lsda *lsda, uint64_t offset, ju_call_site *site,
                            ju_decode_error *error) {
    size_t cursor = 0;
    ju_status status;
    while ((status = ju_next_call_site(lsda, &cursor, site, error)) == JU_OK) {
        if (offset >= site->start && offset < site->end)
            return JU_OK;
        /* Only the Itanium table is promised to be sorted. */
        if (offset < site->start && lsda->format == JU_LSDA_ITANIUM)
            return JU_NOT_FOUND;
    }
    return status == JU_END ? JU_NOT_FOUND : status;
}

/* Returns entry `index` of the type table. `reader` read that index at `index_at`, and is given
 * any failure. */
static ju_encoded_pointer read_type_entry(ju_reader *reader, const ju_lsda *lsda, uint64_t index,
                                          size_t index_at) {
    ju_pointer_bases bases;
    ju_reader entry = open_lsda(lsda, lsda->type_base, &bases);
    size_t size = ju_encoded_size(lsda->type_encoding, bases.word_size);
    if (!lsda->type_base || index > (lsda->type_base - action_table_of(lsda)) / size) {
        ju_reader_fail(reader, JU_ERR_MALFORMED, index_at, "a type is outside the type table");
        return (ju_encoded_pointer){0};
    }
    ju_seek(&entry, lsda->type_base - index * size);
    ju_encoded_pointer type = ju_read_pointer(&entry, lsda->type_encoding, &bases);
    ju_reader_inherit(reader, &entry);
    return type;
}

static ju_action read_action_filter(ju_reader *reader, const ju_lsda *lsda) {
    size_t at = reader->at;
    int64_t filter = ju_read_sleb(reader);
    ju_action action = {.selector = (int32_t)filter};
    if (filter != action.selector || (filter < 0 && !lsda->type_base)) {
        ju_reader_fail(reader, JU_ERR_MALFORMED, at, "a type is outside the type table");
    } else if (filter < 0) {
        action.kind = JU_ACTION_SPECIFICATION;
        action.internal = lsda->type_base + (uint64_t)(-filter - 1);
    } else if (filter > 0) {
        action.kind = JU_ACTION_CATCH;
        action.type = read_type_entry(reader, lsda, (uint64_t)filter, at);
        if (lsda->format == JU_LSDA_MONO_OLD && lsda->type_encoding == DW_EH_PE_udata4)
            action = (ju_action){JU_ACTION_MONO_CLAUSE, (int32_t)action.type.value, {0}, 0, 0};
    }
    return action;
}

/* Returns the next action of the chain. Brent's algorithm finds a loop in linear time without
 * knowing the size of the table: the chain comes back to SITE_LOOP_MARK, an earlier action that
 * is replaced whenever the number of actions taken is a power of two. */
static uint64_t read_action_link(ju_reader *reader, const ju_lsda *lsda, const ju_call_site *site) {
    size_t at = reader->at;
    uint64_t distance = (uint64_t)ju_read_sleb(reader);
    uint64_t next = at + distance;
    if (!distance)
        return NO_MORE_ACTIONS;
    if (next < action_table_of(lsda) || next >= (lsda->type_base ? lsda->type_base : INT32_MAX))
        ju_reader_fail(reader, JU_ERR_MALFORMED, at, "an action is outside the action table");
    else if (next == site->internal[SITE_LOOP_MARK])
        ju_reader_fail(reader, JU_ERR_MALFORMED, at, "a chain of actions loops");
    return next;
}

ju_status ju_next_action(const ju_lsda *lsda, ju_call_site *site, ju_action *action,
                         ju_decode_error *error) {
    uint64_t at = site->internal[SITE_NEXT_ACTION];
    if (at == NO_MORE_ACTIONS)
        return JU_END;
    ju_pointer_bases bases;
    ju_reader reader = open_lsda(lsda, at, &bases);
    uint64_t next = NO_MORE_ACTIONS;
    if (at == ONLY_A_CLEANUP) {
        *action = (ju_action){.kind = JU_ACTION_CLEANUP};
    } else if (lsda->format == JU_LSDA_MONO) {
        *action = (ju_action){.kind = JU_ACTION_MONO_CLAUSE,
                              .selector = (int32_t)ju_read_int(&reader, 4)};
    } else {
        *action = read_action_filter(&reader, lsda);
        if (lsda->format == JU_LSDA_ITANIUM) /* Mono nests by its IL clauses instead */
            next = read_action_link(&reader, lsda, site);
    }
    if (!ju_reader_ok(&reader))
        return ju_reader_finish(&reader, error);
    uint64_t taken = ++site->internal[SITE_ACTIONS_TAKEN];
    if (!(taken & (taken - 1)))
        site->internal[SITE_LOOP_MARK] = next;
    site->internal[SITE_NEXT_ACTION] = next;
    return JU_OK;
}

ju_status ju_next_listed_type(const ju_lsda *lsda, ju_action *action, ju_encoded_pointer *type,
                              ju_decode_error *error) {
    if (action->kind != JU_ACTION_SPECIFICATION)
        return JU_END;
    ju_pointer_bases bases;
    ju_reader reader = open_lsda(lsda, action->internal, &bases);
    uint64_t index = ju_read_uleb(&reader);
    if (index)
        *type = read_type_entry(&reader, lsda, index, (size_t)action->internal);
    if (!ju_reader_ok(&reader))
        return ju_reader_finish(&reader, error);
    if (!index)
        return JU_END;
    action->internal = reader.at;
    return JU_OK;
}
