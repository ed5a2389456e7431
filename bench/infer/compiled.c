/* Inferring the rules of a library's functions, one at a time. The figure is for each byte.
 *
 *     library=PATH  absolute, or among the host's libraries */
#include "bench/harness/worker.h"
#include "bench/infer/heap.h"
#include "tests/dwarf/elf_file.h"

#include <jitunwind/infer.h>

#include <stdio.h>

enum { MOST_FUNCTIONS = 4000 };

static ju_section text;
static ju_extent functions[MOST_FUNCTIONS];
static size_t count, bytes;
static ju_builder *builder;

static ju_status describe(ju_extent function) {
    ju_builder_reset(builder);
    return ju_describe_code(builder, (const char *)text.bytes + function.offset, function.size);
}

static void describe_all(size_t rounds) {
    while (rounds--)
        for (size_t i = 0; i < count; i++)
            BENCH_OK(describe(functions[i]));
}

static double time_describe(void) {
    return bench_time(describe_all) / (double)bytes;
}

int main(int argc, char **argv) {
    bench_start(argc, argv);
    keep_large_blocks();
    const char *library = bench_option("library", "libstdc++.so.6");
    char path[4096];
    snprintf(path, sizeof path, "%s/%s", *library == '/' ? "" : LIBRARIES, library);
    Elf *elf = open_elf(path);
    if (!elf)
        bench_unavailable("the library is not installed");
    text = section_of_elf(elf, ".text");
    builder = ju_builder_new(text.arch);
    ju_section eh_frame = section_of_elf(elf, ".eh_frame");
    ju_fde fde;
    for (size_t offset = 0;
         count < MOST_FUNCTIONS && !ju_next_fde(&eh_frame, &offset, &fde, NULL);) {
        ju_extent function = {fde.start - text.address, fde.size};
        if (function.offset < text.size && describe(function) == JU_OK) {
            functions[count++] = function;
            bytes += function.size;
        }
    }
    BENCH_CHECK(count);
    return bench_serve((const bench_measure[]){{"describe", time_describe}, {0}});
}
