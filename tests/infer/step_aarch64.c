/* A program cannot single-step itself here. So each word of the code is replaced by an undefined
 * instruction, and put back when it is first reached. A walk from there must leave the code with
 * the registers that it was entered with. */
#include "tests/infer/step.h"

#include <jitunwind/jitunwind.h>

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { FIRST_COMPARED = 19, COMPARED = JU_A64_SP + 1 - FIRST_COMPARED + 8 };

static uint32_t *words, *original;
static size_t word_count, checked;
static uint64_t at_entry[COMPARED];
static bool is_wrong;

static void put_back(size_t first, size_t count) {
    memcpy(words + first, original + first, count * sizeof *words);
    __builtin___clear_cache((char *)(words + first), (char *)(words + first + count));
}

static ju_reg compared_register(size_t i) {
    return (ju_reg)(i < COMPARED - 8 ? FIRST_COMPARED + i : JU_A64_V0 + 8 + i - (COMPARED - 8));
}

static bool leads_to_caller(ju_cursor *cursor) {
    ju_frame frame;
    do {
        if (ju_step(cursor))
            return false;
        ju_get_frame(cursor, &frame);
    } while (frame.pc - (uintptr_t)words <= word_count * sizeof *words);
    for (size_t i = 0; i < COMPARED; i++) {
        uint64_t value = frame.pc;
        ju_reg reg = compared_register(i);
        if ((reg != JU_A64_LR && ju_get_register(cursor, reg, &value)) || value != at_entry[i])
            return false;
    }
    return true;
}

static void on_undefined(int number, siginfo_t *info, void *ucontext) {
    (void)number;
    size_t at = (size_t)((uint32_t *)info->si_addr - words);
    if (at >= word_count || words[at] == original[at])
        abort();
    put_back(at, 1);
    ju_cursor cursor;
    ju_cursor_init_context(&cursor, ucontext);
    for (size_t i = 0; i < COMPARED && !checked; i++)
        ju_get_register(&cursor, compared_register(i), &at_entry[i]);
    checked++;
    if (!is_wrong && (is_wrong = !leads_to_caller(&cursor)))
        printf("the rules at offset %zu do not lead to the caller\n", at * sizeof *words);
}

/* Small numbers, the operands of loads, and addresses within the code are data, which must stay. */
static bool is_read_by_the_code(size_t at) {
    uint32_t word = original[at];
    if ((word >> 25 & 0xe) == 0 || word >> 16 == 0xffff)
        return true;
    for (size_t from = 0; from < word_count; from++) {
        bool loads_literal = (original[from] & 0x3b000000) == 0x18000000;
        size_t literal = from + (size_t)((int32_t)(original[from] << 8) >> 13);
        if (loads_literal && at - literal < 2)
            return true;
    }
    uint64_t address = 0;
    if (at / 2 * 2 + 1 < word_count)
        memcpy(&address, original + at / 2 * 2, sizeof address);
    return address - (uintptr_t)words < word_count * sizeof *words;
}

size_t check_by_stepping(void *code, size_t size, void (*run)(void *), void *argument) {
    words = code;
    word_count = size / sizeof *words;
    checked = 0;
    is_wrong = false;
    uintptr_t page = (uintptr_t)code & -(uintptr_t)getpagesize();
    original = malloc(size);
    if (!original || mprotect((void *)page, (uintptr_t)code + size - page,
                              PROT_READ | PROT_WRITE | PROT_EXEC) != 0)
        abort();
    memcpy(original, code, size);
    /* libtcc puts variables after its last branch. */
    size_t end = word_count;
    while (end && (original[end - 1] & 0xff9ff000) != 0xd61f0000 && original[end - 1] >> 26 != 5)
        end--;
    for (size_t at = 0; at < end; at++)
        if (!is_read_by_the_code(at))
            words[at] = 0;
    __builtin___clear_cache(code, (char *)code + size);
    struct sigaction old;
    sigaction(SIGILL, &(struct sigaction){.sa_sigaction = on_undefined, .sa_flags = SA_SIGINFO},
              &old);
    run(argument);
    sigaction(SIGILL, &old, NULL);
    put_back(0, word_count);
    free(original);
    return is_wrong ? 0 : checked;
}
