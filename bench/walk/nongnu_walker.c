/* nongnu libunwind at its best: one sorted table of only the functions that run, and a cache for
 * each thread. */
#include "bench/walk/walker.h"

#define UNW_LOCAL_ONLY
#include <libunwind.h>

enum { MOST_FUNCTIONS = 4096 };

static struct {
    int32_t start, fde;
} entries[MOST_FUNCTIONS];
static size_t entry_count;
static unw_dyn_info_t code;
static ju_encoder *encoder;

static void add(ju_builder *builder, gen_function function) {
    if (!encoder) {
        encoder = ju_encoder_new();
        code.start_ip = (uintptr_t)function.code;
    }
    code.end_ip = (uintptr_t)function.code + function.size;
    BENCH_OK(ju_encode(encoder, builder, (uintptr_t)function.code, function.size));
}

static void ready(void) {
    ju_section eh_frame = ju_encoder_section(encoder);
    ju_fde fde;
    for (size_t offset = 0; ju_next_fde(&eh_frame, &offset, &fde, NULL) == JU_OK; entry_count++) {
        BENCH_CHECK(entry_count < MOST_FUNCTIONS);
        entries[entry_count].start = (int32_t)(fde.start - code.start_ip);
        entries[entry_count].fde = (int32_t)fde.record.offset;
    }
    code.format = UNW_INFO_FORMAT_IP_OFFSET;
    code.u.rti.segbase = (uintptr_t)eh_frame.bytes;
    code.u.rti.table_data = (uintptr_t)entries;
    code.u.rti.table_len = entry_count * sizeof *entries / sizeof(unw_word_t);
    _U_dyn_register(&code);
    unw_set_caching_policy(unw_local_addr_space, UNW_CACHE_PER_THREAD);
}

static void walk(void **pcs, size_t count) {
    BENCH_CHECK(unw_backtrace(pcs, (int)count) == (int)count);
}

const bench_walker *bench_chosen_walker(void) {
    static const bench_walker nongnu = {add, ready, walk, false};
    return &nongnu;
}
