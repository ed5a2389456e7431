/* Finds the source frames at a pc with ju_find_source_frames, or with libdw.
 *
 * The tables are a real compiler's: those of this library's own functions, read from its DWARF and
 * registered. libdw answers from that DWARF by its quickest route. It is handed the function's
 * entry and its unit, and descends from there, while our time includes finding the function. */
#include "bench/harness/worker.h"

#include <jitunwind/jitunwind.h>

#include <dlfcn.h>
#include <dwarf.h>
#include <elfutils/libdw.h>
#include <fcntl.h>
#include <string.h>

enum { BASE = 0x10000000, MOST_DEPTH = 64, MOST_ROWS = 1 << 18, QUERIES = 10000 };

typedef struct query {
    Dwarf_Addr address;
    Dwarf_Die unit;
    Dwarf_Die function;
} query;

static query rows[MOST_ROWS];
static size_t row_count;
static query queries[QUERIES];
static ju_inline_site *sites; /* by the offset of the call's entry; 0 until it is described */
static size_t site_count;
static size_t location_bytes;
static size_t (*find_frames)(query *at, ju_source_frame *frames);

static uint32_t number_of(Dwarf_Die *entry, unsigned name) {
    Dwarf_Attribute attribute;
    Dwarf_Word value = 0;
    dwarf_formudata(dwarf_attr(entry, name, &attribute), &value);
    return (uint32_t)value;
}

/* The inlined calls around an address, outermost first. */
static size_t calls_around(const query *at, Dwarf_Die *calls) {
    size_t count = 0;
    Dwarf_Die entry = at->function;
    for (int is_done = dwarf_child(&entry, &entry); !is_done;) {
        int tag = dwarf_tag(&entry);
        bool is_scope = tag == DW_TAG_inlined_subroutine || tag == DW_TAG_lexical_block;
        if (!is_scope || dwarf_haspc(&entry, at->address) != 1) {
            is_done = dwarf_siblingof(&entry, &entry);
            continue;
        }
        if (tag == DW_TAG_inlined_subroutine)
            calls[count++] = entry;
        is_done = dwarf_child(&entry, &entry);
    }
    return count;
}

static ju_source_location place_of_row(query *at) {
    Dwarf_Line *row = dwarf_getsrc_die(&at->unit, at->address);
    int line = 0;
    int column = 0;
    dwarf_lineno(row, &line);
    dwarf_linecol(row, &column);
    return (ju_source_location){
        .file = dwarf_linesrc(row, NULL, NULL), .line = (uint32_t)line, .column = (uint32_t)column};
}

static ju_source_location place_of_call(query *at, Dwarf_Die *call) {
    Dwarf_Files *files;
    dwarf_getsrcfiles(&at->unit, &files, NULL);
    return (ju_source_location){
        .file = dwarf_filesrc(files, number_of(call, DW_AT_call_file), NULL, NULL),
        .line = number_of(call, DW_AT_call_line),
        .column = number_of(call, DW_AT_call_column)};
}

static size_t libdw_frames(query *at, ju_source_frame *frames) {
    Dwarf_Die calls[MOST_DEPTH];
    size_t count = calls_around(at, calls);
    for (size_t i = 0; i <= count; i++) {
        ju_source_location place = i ? place_of_call(at, &calls[count - i]) : place_of_row(at);
        frames[i].name = dwarf_diename(i < count ? &calls[count - 1 - i] : &at->function);
        frames[i].file = place.file;
        frames[i].line = place.line;
        frames[i].column = place.column;
    }
    return count + 1;
}

static size_t our_frames(query *at, ju_source_frame *frames) {
    ju_function function;
    BENCH_CHECK(ju_lookup((ju_pc){.address = BASE + at->address}, &function));
    return ju_find_source_frames(&function, frames, MOST_DEPTH);
}

static void describe_row(ju_builder *builder, query *at, size_t offset) {
    Dwarf_Die calls[MOST_DEPTH];
    size_t count = calls_around(at, calls);
    ju_inline_site site = 0;
    for (size_t i = 0; i < count; i++) {
        ju_source_location call = place_of_call(at, &calls[i]);
        ju_inline_site *known = &sites[dwarf_dieoffset(&calls[i])];
        call.site = site;
        if (!*known)
            *known = ju_add_inlined_call(builder, dwarf_diename(&calls[i]), NULL, &call);
        site = *known;
    }
    ju_source_location place = place_of_row(at);
    place.site = site;
    ju_add_location(builder, offset, &place);
}

/* Registers code with the locations of `rows` from `first` on. */
static ju_handle register_copy(uintptr_t code, size_t size, size_t first) {
    memset(sites, 0, site_count * sizeof *sites);
    ju_builder *builder = ju_builder_new(JU_ARCH_HOST);
    for (size_t i = first; i < row_count; i++)
        describe_row(builder, &rows[i], rows[i].address - rows[first].address);
    ju_handle handle;
    BENCH_OK(ju_register(builder, dwarf_diename(&rows[row_count - 1].function), (void *)code, size,
                         &handle));
    ju_builder_free(builder);
    return handle;
}

static size_t weigh_copy(size_t size, size_t first) {
    ju_handle handle = register_copy(BASE / 2, size, first);
    size_t with = ju_get_memory_usage().in_use;
    BENCH_OK(ju_deregister(handle));
    return with - ju_get_memory_usage().in_use;
}

/* Registers the function if it has enough rows, and adds them to `rows`. */
static int add_function(Dwarf_Die *function, void *unit) {
    query at = {.unit = *(Dwarf_Die *)unit, .function = *function};
    Dwarf_Addr start;
    Dwarf_Addr end;
    if (dwarf_lowpc(function, &start) || dwarf_highpc(function, &end))
        return DWARF_CB_OK;
    size_t first = row_count;
    bool has_inlining = false;
    Dwarf_Line *last = NULL;
    for (at.address = start; at.address < end; at.address++) {
        Dwarf_Line *row = dwarf_getsrc_die(unit, at.address);
        if (!row || row == last)
            continue;
        BENCH_CHECK(row_count < MOST_ROWS);
        rows[row_count++] = at;
        has_inlining |= calls_around(&at, (Dwarf_Die[MOST_DEPTH]){0}) != 0;
        last = row;
    }
    if (row_count - first < bench_number("size", 10) ||
        has_inlining != bench_option_is("inlining", "yes")) {
        row_count = first;
        return DWARF_CB_OK;
    }
    /* The first copy stays, and brings in the shared texts. The other two are only weighed. */
    size_t size = end - rows[first].address;
    register_copy(BASE + rows[first].address, size, first);
    location_bytes += weigh_copy(size, first) - weigh_copy(size, row_count);
    return DWARF_CB_OK;
}

static void add_own_functions(void) {
    Dl_info library;
    BENCH_CHECK(dladdr((void *)(uintptr_t)ju_lookup, &library));
    Dwarf *dwarf = dwarf_begin(open(library.dli_fname, O_RDONLY | O_CLOEXEC), DWARF_C_READ);
    if (!dwarf)
        bench_unavailable("the library was built without debug information");
    for (Dwarf_Off next; !dwarf_nextcu(dwarf, site_count, &next, NULL, NULL, NULL, NULL);)
        site_count = next;
    sites = bench_allocate(site_count, sizeof *sites);
    Dwarf_Die unit;
    for (Dwarf_CU *next = NULL; !dwarf_get_units(dwarf, next, &next, NULL, NULL, &unit, NULL);)
        dwarf_getfuncs(&unit, add_function, &unit, 0);
}

static void check_answers_agree(query *at) {
    ju_source_frame ours[MOST_DEPTH];
    ju_source_frame theirs[MOST_DEPTH];
    size_t count = our_frames(at, ours);
    BENCH_CHECK(count == libdw_frames(at, theirs));
    for (size_t i = 0; i < count; i++)
        BENCH_CHECK(!strcmp(ours[i].name, theirs[i].name) &&
                    !strcmp(ours[i].file, theirs[i].file) && ours[i].line == theirs[i].line &&
                    ours[i].column == theirs[i].column);
}

static void find_all(size_t rounds) {
    ju_source_frame frames[MOST_DEPTH];
    while (rounds--)
        for (size_t i = 0; i < QUERIES; i++)
            BENCH_CHECK(find_frames(&queries[i], frames));
}

static double time_find(void) {
    return bench_time(find_all) / QUERIES;
}

static double bytes_per_row(void) {
    return (double)location_bytes / (double)row_count;
}

int main(int argc, char **argv) {
    bench_start(argc, argv);
    add_own_functions();
    BENCH_CHECK(row_count);
    for (size_t i = 0; i < row_count; i++)
        check_answers_agree(&rows[i]);
    gen_random random = {1};
    for (size_t i = 0; i < QUERIES; i++)
        queries[i] = rows[gen_random_below(&random, (uint32_t)row_count)];
    find_frames = bench_option_is("with", "libdw") ? libdw_frames : our_frames;
    return bench_serve((const bench_measure[]){{"find", time_find}, {"bytes", bytes_per_row}, {0}});
}
