/* Writes jit-<pid>.dump, from which `perf inject --jit` makes an ELF file for each piece of code.
 *
 * perf attaches records of lines and unwind rules to the next JIT_CODE_LOAD record, so all of a
 * piece's records go out in one write. The format has no record for removal: a later load at the
 * same address takes over. A move is written as a new load too, since JIT_CODE_MOVE loses the
 * rules. */
#include "arch/host.h"
#include "base/dwarf_constants.h"
#include "base/memory.h"
#include "jitinfo/table.h"
#include "jitinfo/writes.h"
#include "perfjit/file.h"
#include "perfjit/jitdump_format.h"
#include "perfjit/perf.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum {
    JITDUMP_VERSION = 1,
    JITDUMP_LARGEST_PIECE = 1 << 30, /* of code, and of lines: sizes and distances have 32 bits */
    JITDUMP_LINE_SIZE = 16,          /* without the file's name */
    JITDUMP_MOST_FILLER = 32 << 20,  /* in one run */
    JITDUMP_POINTERS = DW_EH_PE_pcrel | DW_EH_PE_sdata4
};

static ju_perf_file jitdump_file;
static void *jitdump_marker;
static uint64_t jitdump_loads;

/* A piece is a run of one function's fragments that touch in memory. perf gets them as one load,
 * since it pretends that a load's unwind rules follow its code, and there is no room between them.
 */
typedef struct dump_piece {
    const ju_record *first;
    const ju_record *end; /* the batch's next record after the piece, or NULL */
    uintptr_t start;
    size_t size;
    uint64_t time;
    size_t rules_size; /* These two are set only for a piece of a run: see write_dump_run. */
    size_t filler;     /* the zeros that come before its rules */
} dump_piece;

#define EACH_FRAGMENT(record, piece)                                                               \
    for (const ju_record *(record) = (piece)->first; (record) != (piece)->end;                     \
         (record) = ju_record_at((record)->next))

typedef struct dump_buffers {
    ju_writer records;
    ju_writer unwind;
    ju_writer programs;
    ju_writer search_table; /* int32_t pairs: a fragment's offset, and its FDE's */
} dump_buffers;

static uint64_t jitdump_time(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static ju_status write_dump_header(void) {
    ju_writer header = {0};
    ju_put_uint(&header, JITDUMP_MAGIC, 4);
    ju_put_uint(&header, JITDUMP_VERSION, 4);
    ju_put_uint(&header, JITDUMP_HEADER_SIZE, 4);
    ju_put_uint(&header, JU_HOST_CPU.elf_machine, 4);
    ju_put_uint(&header, 0, 4);
    ju_put_uint(&header, (uint64_t)getpid(), 4);
    ju_put_uint(&header, jitdump_time(), 8);
    ju_put_uint(&header, 0, 8); /* flags */
    ju_status status = ju_append_to_perf_file(&jitdump_file, &header, 0, 0);
    ju_writer_free(&header);
    return status;
}

/* perf learns of the file by seeing it mapped as code. */
static ju_status mark_jitdump(void) {
    jitdump_marker = mmap(NULL, JITDUMP_HEADER_SIZE, PROT_READ | PROT_EXEC, MAP_PRIVATE,
                          jitdump_file.descriptor, 0);
    if (jitdump_marker != MAP_FAILED)
        return JU_OK;
    return ju_fail(JU_ERR_SYSTEM, "cannot map %s as code (set JITDUMPDIR to another place): %s",
                   jitdump_file.name, strerror(errno));
}

ju_status ju_open_jitdump(void) {
    if (jitdump_file.is_open)
        return JU_OK;
    const char *directory = secure_getenv("JITDUMPDIR");
    /* A perf that unwinds with libdw recognises generated code only by the prefix /tmp/jitted-. */
    if (!directory || !*directory)
        directory = "/tmp";
    ju_status status = ju_create_perf_file(&jitdump_file, directory);
    if (status == JU_OK && ((status = write_dump_header()) || (status = mark_jitdump())))
        ju_abandon_perf_file(&jitdump_file, directory);
    return status;
}

void ju_close_jitdump(void) {
    if (jitdump_file.is_open)
        munmap(jitdump_marker, JITDUMP_HEADER_SIZE);
    ju_close_perf_file(&jitdump_file);
}

static size_t begin_dump_record(ju_writer *out, unsigned kind, const dump_piece *piece) {
    size_t start = out->size;
    ju_put_uint(out, kind, 4);
    ju_put_uint(out, 0, 4);
    ju_put_uint(out, piece->time, 8);
    return start;
}

static void end_dump_record(ju_writer *out, size_t start, size_t code_size) {
    ju_patch_uint(out, start + 4, out->size - start + code_size, 4);
}

static void put_dump_line(ju_writer *out, uintptr_t address, uint32_t line, const char *file) {
    ju_put_uint(out, address, 8);
    ju_put_uint(out, line, 4);
    ju_put_uint(out, 0, 4); /* the discriminator */
    ju_put_string(out, file);
}

/* The format has no inlined calls, so inlined code is listed under its own file and line. */
static ju_status put_dump_lines(ju_writer *out, const dump_piece *piece) {
    uint64_t count = 0;
    uint64_t size = 0;
    EACH_FRAGMENT (record, piece) {
        ju_location_view view = ju_view_locations(record);
        for (; size <= JITDUMP_LARGEST_PIECE && ju_next_location(&view); count++)
            size += JITDUMP_LINE_SIZE + strlen(ju_view_file(&view.table, view.place.file));
    }
    if (!count)
        return JU_OK;
    if (size > JITDUMP_LARGEST_PIECE)
        return ju_fail(JU_ERR_LIMIT, "the lines of \"%.80s\" would take over 1 GiB of a jitdump",
                       JU_LOAD(piece->first->name));

    size_t start = begin_dump_record(out, JIT_CODE_DEBUG_INFO, piece);
    ju_put_uint(out, piece->start, 8);
    ju_put_uint(out, count + 1, 8);
    uint32_t line = 0;
    const char *file = "";
    EACH_FRAGMENT (record, piece) {
        for (ju_location_view view = ju_view_locations(record); ju_next_location(&view);) {
            line = view.place.line;
            file = ju_view_file(&view.table, view.place.file);
            put_dump_line(out, JU_LOAD(record->start) + view.offset, line, file);
        }
    }
    /* Without an entry at the end of the code, perf gives the last line no length. */
    put_dump_line(out, piece->start + piece->size, line, file);
    end_dump_record(out, start, 0);
    return JU_OK;
}

/* Encodes .eh_frame and then .eh_frame_hdr as if they stood `distance` bytes after the code's
 * start, where perf assumes them to be. Returns the size of .eh_frame_hdr, or 0 if the piece has no
 * usable rules. */
static size_t encode_dump_unwind(dump_buffers *buffers, const dump_piece *piece, size_t distance) {
    ju_writer *out = &buffers->unwind;
    ju_writer *table = &buffers->search_table;
    ju_writer_clear(out);
    ju_writer_clear(table);
    EACH_FRAGMENT (record, piece) {
        ju_fde frame;
        ju_status status = ju_view_frame(record, &buffers->programs, &frame);
        out->failed |= status == JU_ERR_MEMORY;
        if (status)
            return 0;
        size_t cie = out->size;
        ju_put_cie(out, &frame, JITDUMP_POINTERS);
        ju_put_uint(table, frame.start - piece->start - distance, 4);
        ju_put_uint(table, out->size, 4);
        ju_put_fde(out, &frame, cie, JITDUMP_POINTERS, (uint64_t)piece->start + distance);
    }
    ju_put_uint(out, 0, 4);

    size_t header = out->size;
    ju_put_u8(out, 1);
    ju_put_u8(out, JITDUMP_POINTERS);
    ju_put_u8(out, DW_EH_PE_udata4);
    ju_put_u8(out, DW_EH_PE_datarel | DW_EH_PE_sdata4);
    ju_put_uint(out, -out->size, 4);
    ju_put_uint(out, JU_ITEM_COUNT(*table, uint32_t) / 2, 4);
    for (size_t i = 0; i < JU_ITEM_COUNT(*table, uint32_t); i++)
        ju_put_uint(out, JU_ITEMS(*table, uint32_t)[i] - header, 4);
    out->failed |= table->failed;
    return out->size - header;
}

/* perf assigns the addresses after the code to its rules, and a function that lies there loses its
 * name. So if there is such a function, the rules are left out and both keep their names. */
static void put_dump_unwind(dump_buffers *buffers, const dump_piece *piece) {
    ju_writer *out = &buffers->records;
    size_t distance = ju_align_up(piece->size, JITDUMP_ALIGNMENT);
    size_t header_size = encode_dump_unwind(buffers, piece, distance + piece->filler);
    size_t size = piece->filler + buffers->unwind.size;
    uintptr_t end = piece->start + piece->size;
    size_t claimed = distance - piece->size + size;
    out->failed |= buffers->unwind.failed;
    if (!header_size || out->failed || size > JITDUMP_LARGEST_PIECE / 2 ||
        claimed > UINTPTR_MAX - end || (!piece->filler && ju_table_overlap(end, claimed)))
        return;
    size_t start = begin_dump_record(out, JIT_CODE_UNWINDING_INFO, piece);
    ju_put_uint(out, size, 8);
    ju_put_uint(out, header_size, 8);
    ju_put_uint(out, size, 8); /* how much of it counts as mapped */
    void *filler = piece->filler ? ju_put_space(out, piece->filler) : NULL;
    if (filler)
        memset(filler, 0, piece->filler);
    ju_put_bytes(out, buffers->unwind.bytes, buffers->unwind.size);
    ju_put_padding(out, start, JITDUMP_ALIGNMENT);
    end_dump_record(out, start, 0);
}

size_t ju_jitdump_padding(const ju_builder *builder) {
    /* CIE and FDE are the most bytes that ju_put_cie and ju_put_fde add to a program. */
    enum { CIE = 27, FDE = 24, TABLE_ENTRY = 8, TERMINATOR = 4, TABLE_HEADER = 12 };
    size_t each = CIE + builder->frame.cie.program.size + FDE + TABLE_ENTRY;
    return JITDUMP_ALIGNMENT - 1 + ju_fragment_count(builder) * each + builder->program.size +
           TERMINATOR + TABLE_HEADER;
}

size_t ju_jitdump_section_padding(size_t fde_bytes) {
    /* An FDE has at least 16 bytes. Its rules take at most 100 bytes more than its program and its
     * CIE's, which leaves 28 for the CIE's. Compilers write fewer than 10. */
    enum { GROWTH = 8 };
    return fde_bytes > SIZE_MAX / GROWTH ? SIZE_MAX : fde_bytes * GROWTH;
}

static ju_status write_dump_piece(dump_buffers *buffers, const dump_piece *piece) {
    ju_writer *out = &buffers->records;
    if (piece->size > JITDUMP_LARGEST_PIECE)
        return ju_fail(JU_ERR_LIMIT, "\"%.80s\" is over 1 GiB, too large for a jitdump",
                       JU_LOAD(piece->first->name));
    ju_status status = put_dump_lines(out, piece);
    if (status)
        return status;
    put_dump_unwind(buffers, piece);

    size_t start = begin_dump_record(out, JIT_CODE_LOAD, piece);
    ju_put_uint(out, (uint64_t)getpid(), 4);
    ju_put_uint(out, (uint64_t)syscall(SYS_gettid), 4);
    ju_put_uint(out, piece->start, 8); /* where it runs */
    ju_put_uint(out, piece->start, 8); /* where it was read */
    ju_put_uint(out, piece->size, 8);
    ju_put_uint(out, jitdump_loads++, 8);
    ju_put_label(out, piece->first);
    ju_put_u8(out, 0);
    end_dump_record(out, start, piece->size);
    return ju_append_to_perf_file(&jitdump_file, out, piece->start, piece->size);
}

static dump_piece piece_from(const ju_record *first) {
    dump_piece piece = {.first = first, .end = first, .start = JU_LOAD(first->start)};
    do {
        piece.size += JU_LOAD(piece.end->size);
        piece.end = ju_record_at(piece.end->next);
    } while (piece.end && ju_fragment_number(piece.end) &&
             JU_LOAD(piece.end->start) == piece.start + piece.size);
    return piece;
}

/* The room that a piece's rules need in a run. perf reads them as aligned words, which must not
 * reach into another piece's. */
static size_t room_for_rules(const dump_piece *piece) {
    return ju_align_up(piece->rules_size, JITDUMP_ALIGNMENT) + JITDUMP_ALIGNMENT;
}

/* How many of these pieces form a run, in which each starts where the rules of those before it
 * would have to go. */
static size_t length_of_run(const dump_piece *pieces, size_t count) {
    size_t room = JITDUMP_ALIGNMENT;
    size_t length = 1;
    for (; length < count; length++) {
        const dump_piece *before = &pieces[length - 1];
        room += room_for_rules(before);
        if (pieces[length].start - (before->start + before->size) >= room)
            break;
    }
    return length;
}

/* Chooses each piece's filler so that its rules lie beyond those of the pieces after it. The filler
 * grows with the square of the run's length, so past a limit the first pieces get no rules. */
static void place_run_rules(dump_piece *pieces, size_t count) {
    const dump_piece *last = &pieces[count - 1];
    uintptr_t end = last->start + last->size;
    uintptr_t taken = last->start + ju_align_up(last->size, JITDUMP_ALIGNMENT) + last->rules_size;
    size_t total = 0;
    for (size_t i = count - 1; i-- > 0;) {
        dump_piece *piece = &pieces[i];
        uintptr_t rules = piece->start + ju_align_up(piece->size, JITDUMP_ALIGNMENT);
        size_t filler = ju_align_up(taken + JITDUMP_ALIGNMENT - rules, JITDUMP_ALIGNMENT);
        taken = rules + filler + piece->rules_size;
        total += filler;
        if (total > JITDUMP_MOST_FILLER || taken < end || ju_table_overlap(end, taken - end))
            return;
        piece->filler = filler;
    }
}

/* A compiler's functions touch, so their rules must all go after the last of them. Each load
 * therefore reaches over the later functions and their rules. When perf then meets the later loads,
 * it cuts them out of the middle of the earlier ones, which keep their code and their rules:
 *
 *     code 1 | code 2 | code 3 | rules 3 | rules 2 | rules 1 */
static ju_status write_dump_run(dump_buffers *buffers, dump_piece *pieces, size_t count) {
    place_run_rules(pieces, count);
    ju_status status = JU_OK;
    for (size_t i = 0; i < count && (!status || status == JU_ERR_LIMIT); i++) {
        if ((JU_LOAD(pieces[i].first->flags) & JU_RECORD_DISPLACED) ||
            ju_is_being_written(pieces[i].start, pieces[i].size))
            continue;
        pieces[i].time = jitdump_time();
        ju_status result = write_dump_piece(buffers, &pieces[i]);
        status = result ? result : status;
    }
    return status;
}

static int compare_dump_pieces(const void *left, const void *right) {
    return ju_compare_record_starts((const void *)&((const dump_piece *)left)->first,
                                    (const void *)&((const dump_piece *)right)->first);
}

static ju_status write_padded_batch(dump_buffers *buffers, const ju_record *first) {
    ju_writer list = {0};
    for (dump_piece piece = {.end = first}; piece.end;) {
        piece = piece_from(piece.end);
        piece.rules_size = encode_dump_unwind(buffers, &piece, 0) ? buffers->unwind.size : 0;
        ju_put_bytes(&list, &piece, sizeof piece);
    }
    dump_piece *pieces = JU_ITEMS(list, dump_piece);
    size_t count = list.failed ? 0 : JU_ITEM_COUNT(list, dump_piece);
    ju_sort(pieces, count, sizeof *pieces, compare_dump_pieces);
    ju_status status = list.failed ? ju_fail_memory() : JU_OK;
    for (size_t i = 0, length; i < count && (!status || status == JU_ERR_LIMIT); i += length) {
        length = length_of_run(pieces + i, count - i);
        ju_status result = write_dump_run(buffers, pieces + i, length);
        status = result ? result : status;
    }
    ju_writer_free(&list);
    return status;
}

static void free_dump_buffers(dump_buffers *buffers) {
    ju_writer_free(&buffers->records);
    ju_writer_free(&buffers->unwind);
    ju_writer_free(&buffers->programs);
    ju_writer_free(&buffers->search_table);
}

ju_status ju_write_jitdump(uint32_t first) {
    dump_buffers buffers = {0};
    const ju_record *next = ju_record_at(first);
    bool is_padded = JU_LOAD(next->flags) & JU_RECORD_PERF_PADDED;
    ju_status status = is_padded ? write_padded_batch(&buffers, next) : JU_OK;
    /* A piece that is too large does not hold up the others. */
    while (!is_padded && next && (!status || status == JU_ERR_LIMIT)) {
        dump_piece piece = piece_from(next);
        ju_status result = write_dump_run(&buffers, &piece, 1);
        status = result ? result : status;
        next = piece.end;
    }
    free_dump_buffers(&buffers);
    return status;
}

/* The piece that holds a record, among those of its function. */
static dump_piece piece_holding(const ju_record *record) {
    dump_piece piece = piece_from(ju_record_at(ju_index_of(JU_LOAD(record->id))));
    while (piece.end && JU_LOAD(record->start) - piece.start >= piece.size)
        piece = piece_from(piece.end);
    return piece;
}

ju_status ju_rewrite_jitdump(uintptr_t start, size_t size) {
    dump_buffers buffers = {0};
    ju_status status = JU_OK;
    const ju_record *record;
    for (uintptr_t at = start;
         (!status || status == JU_ERR_LIMIT) && (record = ju_table_next(NULL, at, start + size));) {
        dump_piece piece = piece_holding(record);
        ju_status result = write_dump_run(&buffers, &piece, 1);
        status = result ? result : status;
        at = piece.start + piece.size;
    }
    free_dump_buffers(&buffers);
    return status;
}
