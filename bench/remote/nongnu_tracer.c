/* libunwind-ptrace at its best: its cache on and large, and one address space for all walks. With
 * memory=blocks it also gets what it lacks, a reader that takes a page of memory at a time. */
#include "bench/remote/tracer.h"

#include <libunwind-ptrace.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/wait.h>

enum { BLOCK = 4096, BLOCKS = 64 };

static pid_t thread;
static unw_addr_space_t space;
static void *tracee;
static uint64_t walk_number;

static int read_by_blocks(unw_addr_space_t as, unw_word_t address, unw_word_t *value, int write,
                          void *context) {
    static struct {
        unw_word_t address;
        uint64_t walk_number;
        unw_word_t words[BLOCK / sizeof(unw_word_t)];
    } blocks[BLOCKS];
    unw_word_t start = address - address % BLOCK;
    size_t index = start / BLOCK % BLOCKS;
    if (write || address % sizeof *value)
        return _UPT_access_mem(as, address, value, write, context);
    if (blocks[index].address != start || blocks[index].walk_number != walk_number) {
        struct iovec local = {blocks[index].words, BLOCK};
        struct iovec remote = {(void *)start, BLOCK};
        if (process_vm_readv(thread, &local, 1, &remote, 1, 0) != BLOCK)
            return -UNW_EINVAL;
        blocks[index].address = start;
        blocks[index].walk_number = walk_number;
    }
    *value = blocks[index].words[address % BLOCK / sizeof *value];
    return 0;
}

void bench_attach(int32_t child) {
    thread = child;
    BENCH_CHECK(!ptrace(PTRACE_SEIZE, child, NULL, NULL) &&
                !ptrace(PTRACE_INTERRUPT, child, NULL, NULL) && waitpid(child, NULL, 0) == child);
    unw_accessors_t accessors = _UPT_accessors;
    if (bench_option_is("memory", "blocks"))
        accessors.access_mem = read_by_blocks;
    space = unw_create_addr_space(&accessors, 0);
    unw_set_caching_policy(space, UNW_CACHE_GLOBAL);
    unw_set_cache_size(space, 1024, 0);
    tracee = _UPT_create(child);
}

void bench_detach(void) {
    _UPT_destroy(tracee);
    unw_destroy_addr_space(space);
    BENCH_CHECK(!ptrace(PTRACE_DETACH, thread, NULL, NULL));
}

size_t bench_walk_child(uint64_t *pcs, size_t max) {
    unw_cursor_t cursor;
    size_t count = 0;
    walk_number++;
    BENCH_CHECK(!unw_init_remote(&cursor, space, tracee));
    do {
        unw_word_t pc;
        unw_get_reg(&cursor, UNW_REG_IP, &pc);
        pcs[count++] = pc;
    } while (count < max && unw_step(&cursor) > 0);
    return count;
}
