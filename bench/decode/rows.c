/* The rows of a real library, by us or by libdw.
 *
 *     library=   its file name
 *     with=      jitunwind or libdw
 *
 * libdw has parsed and cached every CIE and FDE beforehand, is told where each function is, and is
 * not asked for the rules in a row. We start from the bytes each time. */
#include "bench/harness/worker.h"
#include "tests/dwarf/elf_file.h"
#include "tests/support/random.h"

#include <elfutils/libdw.h>
#include <stdio.h>
#include <stdlib.h>

enum { QUERIES = 1 << 14 };

typedef struct code_range {
    uint64_t start;
    uint64_t end;
} code_range;

static ju_section eh_frame;
static ju_eh_frame_hdr hdr;
static Dwarf_CFI *cfi;
static code_range *functions;
static size_t function_count;
static size_t row_count;
static code_range queries[QUERIES]; /* a pc, and the end of its row */

static bool count_row(void *count, const ju_row *row) {
    (void)row;
    ++*(size_t *)count;
    return true;
}

static size_t our_rows(void) {
    size_t count = 0;
    ju_fde fde;
    for (size_t offset = 0; ju_next_fde(&eh_frame, &offset, &fde, NULL) == JU_OK;)
        BENCH_OK(ju_each_row(&fde, count_row, &count, NULL));
    return count;
}

static uint64_t our_row_end(uint64_t pc) {
    uint64_t address = 0;
    ju_fde fde;
    ju_row row;
    BENCH_OK(ju_search_eh_frame_hdr(&hdr, pc, &address));
    BENCH_OK(ju_decode_fde(&eh_frame, address - eh_frame.address, &fde, NULL));
    BENCH_OK(ju_row_at(&fde, pc, &row, NULL));
    return row.end;
}

static uint64_t libdw_row_end(uint64_t pc) {
    Dwarf_Frame *frame = NULL;
    Dwarf_Addr end = 0;
    BENCH_CHECK(dwarf_cfi_addrframe(cfi, pc, &frame) == 0);
    dwarf_frame_info(frame, NULL, &end, NULL);
    free(frame);
    return end;
}

static size_t libdw_rows(void) {
    size_t count = 0;
    for (const code_range *function = functions; function < functions + function_count; function++)
        for (uint64_t pc = function->start; pc < function->end; count++)
            pc = libdw_row_end(pc);
    return count;
}

static void all_rows(size_t rounds) {
    while (rounds--)
        BENCH_CHECK((cfi ? libdw_rows() : our_rows()) == row_count);
}

static void random_rows(size_t rounds) {
    static size_t next;
    while (rounds--) {
        const code_range *query = &queries[next++ % QUERIES];
        BENCH_CHECK((cfi ? libdw_row_end : our_row_end)(query->start) == query->end);
    }
}

static double time_all_rows(void) {
    return bench_time(all_rows) / (double)row_count;
}

static double time_one_row(void) {
    return bench_time(random_rows);
}

static void list_functions(void) {
    functions = bench_allocate(hdr.count, sizeof *functions);
    ju_fde fde;
    for (size_t offset = 0; ju_next_fde(&eh_frame, &offset, &fde, NULL) == JU_OK;)
        if (fde.size)
            functions[function_count++] = (code_range){fde.start, fde.start + fde.size};
    BENCH_CHECK(function_count > 0);
    gen_random random = {1};
    for (code_range *query = queries; query < queries + QUERIES; query++) {
        const code_range *function = &functions[gen_random_next(&random) % function_count];
        query->start =
            function->start + gen_random_next(&random) % (function->end - function->start);
        query->end = our_row_end(query->start);
    }
}

int main(int argc, char **argv) {
    bench_start(argc, argv);
    char path[256];
    snprintf(path, sizeof path, LIBRARIES "/%s", bench_option("library", "libc.so.6"));
    Elf *elf = open_elf(path);
    if (!elf)
        bench_unavailable("the library is not installed");
    eh_frame = section_of_elf(elf, ".eh_frame");
    ju_section header = section_of_elf(elf, ".eh_frame_hdr");
    BENCH_OK(ju_decode_eh_frame_hdr(&header, &hdr, NULL));
    list_functions();
    row_count = our_rows();
    if (bench_option_is("with", "libdw"))
        cfi = dwarf_getcfi_elf(elf);
    all_rows(1);
    return bench_serve((const bench_measure[]){{"all", time_all_rows}, {"one", time_one_row}, {0}});
}
