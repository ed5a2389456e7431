/* Implements churn.h. */
#include "tests/jitinfo/churn.h"

#include "base/compiler.h"
#include "jitunwind/register.h"

#include <errno.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <unistd.h>

enum { REGIONS = 4, REGION = 4 << 20, SLOTS = 128, STRIDE = 24, NUDGE = 8, LONGEST_NAME = 40 };

struct churn {
    uint8_t *code; /* reserved, so that no real code is there */
    /* Twice the round, and one more while the round's anchor is registered. */
    _Atomic uint32_t phase;
    gen_random random;
    ju_builder *builder;
};

void requirement_failed(const char *condition, const char *file) {
    dprintf(STDERR_FILENO, "%s: not true: %s\n", file, condition);
    abort();
}

static uintptr_t slot_address(const churn *area, uint32_t phase, uint32_t slot) {
    return (uintptr_t)area->code + phase / 2 % REGIONS * REGION + slot * STRIDE;
}

static uint32_t anchor_slot(uint32_t phase) {
    return phase / 2 * 37 % SLOTS;
}

/* A function's stamp is its user data, with its slot in the low bits. The rest follows from it. */
static size_t size_for(uintptr_t stamp) {
    return 1 + (stamp >> 8) % (STRIDE - NUDGE);
}

static size_t clauses_for(uintptr_t stamp) {
    return (stamp >> 12) % 4;
}

static void name_for(uintptr_t stamp, char *name) {
    size_t length = 1 + (stamp >> 14) % LONGEST_NAME;
    for (size_t i = 0; i < length; i++)
        name[i] = (char)('a' + (stamp >> i % 24) % 16);
    name[length] = '\0';
}

static ju_handle add_at(churn *area, uint32_t phase, uint32_t slot) {
    uintptr_t stamp = (uintptr_t)gen_random_next(&area->random) << 8 | slot;
    char name[LONGEST_NAME + 1];
    name_for(stamp, name);
    ju_set_user_data(area->builder, ju_pointer(stamp));
    for (size_t i = 0; i < clauses_for(stamp); i++)
        ju_add_catch(area->builder, 0, size_for(stamp), 0, ju_pointer(stamp + i));
    ju_handle handle;
    REQUIRE(!ju_register(area->builder, name, ju_pointer(slot_address(area, phase, slot)),
                         size_for(stamp), &handle));
    return handle;
}

churn *churn_new(uint64_t seed) {
    churn *area = calloc(1, sizeof *area);
    REQUIRE(area);
    area->code = mmap(NULL, REGIONS * REGION, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(area->code != MAP_FAILED);
    area->random.state = seed;
    area->builder = ju_builder_new(JU_ARCH_HOST);
    return area;
}

void churn_free(churn *area) {
    ju_builder_free(area->builder);
    munmap(area->code, REGIONS * REGION);
    free(area);
}

size_t churn_round(churn *area) {
    uint32_t phase = area->phase;
    uint32_t anchor = anchor_slot(phase);
    ju_handle handles[SLOTS] = {0};
    handles[anchor] = add_at(area, phase, anchor);
    area->phase++;
    size_t added = 1;
    for (unsigned step = 0; step < 3 * SLOTS; step++) {
        uint32_t slot = gen_random_below(&area->random, SLOTS);
        if (!handles[slot]) {
            handles[slot] = add_at(area, phase, slot);
            added++;
        } else if (slot != anchor && step % 8 == 0) {
            REQUIRE(!ju_move(handles[slot], ju_pointer(slot_address(area, phase, slot) + NUDGE)));
        } else if (slot != anchor && step % 4 == 1) {
            REQUIRE(!ju_deregister(handles[slot]));
            handles[slot] = 0;
        }
    }
    for (uint32_t slot = 0; slot < SLOTS; slot++)
        REQUIRE(slot == anchor || !ju_deregister(handles[slot]));
    area->phase++;
    REQUIRE(!ju_deregister(handles[anchor]));
    return added;
}

/* Each copy is whole or says that the function is gone, and then it must be. */
static bool check_copies(const ju_function *function) {
    uintptr_t stamp = (uintptr_t)function->user_data;
    char expected[LONGEST_NAME + 1];
    char name[LONGEST_NAME + 8];
    name_for(stamp, expected);
    bool gone = ju_copy_name(function, name, sizeof name) == JU_ERR_STALE;
    REQUIRE(strcmp(name, gone ? "" : expected) == 0);

    ju_clause clauses[4];
    size_t count = ju_find_clauses(function, clauses, JU_COUNT(clauses));
    REQUIRE(count == 0 || count == clauses_for(stamp));
    for (size_t i = 0; i < count; i++)
        REQUIRE(clauses[i].id == i && clauses[i].type == ju_pointer(stamp + i));
    gone |= count != clauses_for(stamp);

    ju_status status = ju_get_clause(function, 0, clauses);
    gone |= status == JU_ERR_STALE;
    REQUIRE(
        status == JU_ERR_STALE ||
        (clauses_for(stamp) ? !status && clauses->type == ju_pointer(stamp) : status == JU_END));

    ju_function again;
    REQUIRE(!ju_lookup_id(function->id, &again) ||
            (!gone && again.user_data == function->user_data));
    return !gone;
}

/* It begins in the empty space before the page, so that it has to search. */
static bool iteration_reaches(uintptr_t page, uintptr_t start, ju_function *function) {
    uintptr_t at = start - page < 4 * STRIDE ? page - REGION / 16 : start - 4 * STRIDE;
    for (; ju_lookup_next(at, function) && function->start <= start; at = function->start + 1)
        if (function->start == start)
            return true;
    return false;
}

void churn_check(const churn *area, churn_reader *reader) {
    uint32_t phase = JU_ACQUIRE(area->phase);
    uint32_t choice = (uint32_t)gen_random_next(&reader->random);
    bool at_anchor = choice & 1;
    uint32_t slot = at_anchor ? anchor_slot(phase) : (choice >> 8) % SLOTS;
    uintptr_t start = slot_address(area, phase, slot);
    uintptr_t pc = at_anchor ? start : start + (choice >> 16) % STRIDE;

    ju_function function;
    bool found = choice % 64 == 1 ? iteration_reaches(slot_address(area, phase, 0), pc, &function)
                                  : ju_lookup(ju_exact_pc(ju_pointer(pc)), &function);
    reader->lookups++;
    JU_FENCE(memory_order_acquire);
    if (at_anchor && phase % 2 && JU_LOAD(area->phase) == phase) {
        REQUIRE(found);
        reader->anchors++;
    }
    if (!found)
        return;
    uintptr_t stamp = (uintptr_t)function.user_data;
    REQUIRE(stamp % 256 == slot && function.size == size_for(stamp));
    REQUIRE(function.start == start || function.start == start + NUDGE);
    REQUIRE(function.offset == pc - function.start && function.offset < function.size);
    if (choice % 8 < 2)
        reader->copies += check_copies(&function);
}

static sem_t suspended;
static sem_t resumed;

static void wait_for(sem_t *semaphore) {
    while (sem_wait(semaphore))
        REQUIRE(errno == EINTR);
}

static void stay_suspended(int signal) {
    (void)signal;
    int saved = errno;
    sem_post(&suspended);
    wait_for(&resumed);
    errno = saved;
}

static void handle(int signal, void (*handler)(int)) {
    struct sigaction action = {.sa_handler = handler, .sa_flags = SA_RESTART};
    REQUIRE(!sigaction(signal, &action, NULL));
}

__attribute__((constructor)) static void make_semaphores(void) {
    sem_init(&suspended, 0, 0);
    sem_init(&resumed, 0, 0);
}

void suspend_thread(pthread_t thread) {
    handle(SIGUSR1, stay_suspended);
    REQUIRE(!pthread_kill(thread, SIGUSR1));
    wait_for(&suspended);
}

void resume_thread(void) {
    sem_post(&resumed);
}

void interrupt_every(long microseconds, void (*handler)(int)) {
    handle(SIGALRM, handler);
    struct itimerval timer = {{0, microseconds}, {0, microseconds}};
    REQUIRE(!setitimer(ITIMER_REAL, &timer, NULL));
}
