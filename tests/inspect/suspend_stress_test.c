/* Thousands of suspensions, of threads that start, throw, allocate, register and exit. */
#include "jitunwind/snapshot.h"
#include "jitunwind/symbol.h"
#include "tests/inspect/suspend_target.h"

#include <malloc.h>
#include <stdlib.h>
#include <unistd.h>

enum { LANES = 3, SUSPENSIONS = 2000, ROUNDS_IN_A_LIFE = 200, RING = 3, RING_SUSPENSIONS = 300 };

static gen_function catcher, caller;
static gen_arena scratch_arenas[LANES];
static _Atomic ju_thread_id lane_ids[LANES];
static atomic_bool all_done;
static atomic_uint faults, lives;

static void throw_object(void *object) {
    ju_transition record;
    ju_push_transition(ju_current_thread(), &record, JU_TRANSITION_CLASS_INIT, 0);
    ju_throw(NULL, object, NULL);
    abort();
}

static void call_thrower(void *object) {
    gen_run(caller, (uintptr_t)throw_object, (uintptr_t)object, 0);
}

static void churn(gen_arena *arena) {
    void *object = malloc(5000); /* too big for the thread's cache, so it takes the arena's lock */
    faults += gen_run(catcher, (uintptr_t)call_thrower, (uintptr_t)object, 0) != (uintptr_t)object;
    free(object);
    arena->used = 0;
    gen_function passing = gen_caller(arena, "passing", 32);
    gen_deregister(&passing, 1);
}

static void *live_briefly(void *lane) {
    lane_ids[(uintptr_t)lane] = ju_current_thread_id();
    faults += ju_attach_thread(NULL, &lives, NULL) != JU_OK;
    for (int i = 0; i < ROUNDS_IN_A_LIFE; i++)
        gen_run(caller, (uintptr_t)churn, (uintptr_t)&scratch_arenas[(uintptr_t)lane], 0);
    lives++;
    return NULL;
}

static void *run_lane(void *lane) {
    for (pthread_t thread; !all_done; pthread_join(thread, NULL))
        if (pthread_create(&thread, NULL, live_briefly, lane))
            abort();
    return NULL;
}

typedef struct tally {
    unsigned stopped, complete, managed, gone;
} tally;

static void inspect(const ju_suspension *suspension, tally *seen) {
    static char buffer[64 << 10];
    ju_cursor cursor;
    const ju_snapshot *snapshot;
    faults += suspension->thread && suspension->thread->user_data != &lives;
    faults += ju_cursor_init_suspended(&cursor, suspension) != JU_OK;
    ju_status status = ju_take_snapshot(&cursor, NULL, buffer, sizeof buffer, &snapshot);
    const ju_frame *last = &snapshot->frames[snapshot->frame_count - 1].frame;
    bool is_whole = is_whole_walk(status, last->pc);
    /* The rules of glibc's memcpy are wrong on i386, ppc64le's call stubs have none, and nor has
     * most of riscv64's libc. */
    ju_arch arch = ju_host_arch();
    const ju_frame *first = &snapshot->frames[0].frame;
    bool is_in_pc_thunk =
        first->cfa == first->sp + 4; /* That memcpy calls one, which has no frame. */
    size_t leaf_frames = arch == JU_ARCH_I386      ? 2 + is_in_pc_thunk
                         : arch == JU_ARCH_PPC64LE ? 1
                                                   : 0;
    bool is_excused = arch == JU_ARCH_RISCV64
                          ? last->kind == JU_FRAME_NATIVE && status == JU_ERR_NO_UNWIND_INFO
                          : snapshot->frame_count <= leaf_frames && !snapshot->chains[0].is_managed;
    faults += !is_whole && !is_excused;
    for (size_t i = 0; !is_whole && !is_excused && i < snapshot->frame_count; i++)
        ju_print_backtrace(STDERR_FILENO,
                           &(void *){(void *)(uintptr_t)snapshot->frames[i].frame.pc}, 1, i == 0);
    seen->complete += is_whole;
    seen->managed += snapshot->chain_count > 2;
    seen->stopped++;
}

TEST(threads_are_walked_while_they_start_throw_and_exit) {
#ifdef M_ARENA_MAX
    mallopt(M_ARENA_MAX, 1); /* so that allocating here would need the lock that they hold */
#endif
    catcher = write_catcher(NULL, NULL);
    gen_write_caller(assembler, (gen_frame){.saved = GEN_ALL});
    caller = finish("caller");
    pthread_t lanes[LANES];
    for (uintptr_t i = 0; i < LANES; i++) {
        scratch_arenas[i] = gen_arena_new(4096, 0);
        assert_int_equal(pthread_create(&lanes[i], NULL, run_lane, (void *)i), 0);
    }
    tally seen = {0};
    while (seen.stopped < SUSPENSIONS || seen.managed < 20 || !seen.gone || lives < 20) {
        ju_suspension world[LANES];
        for (size_t i = 0; i < LANES; i++) {
            /* An exiting thread has blocked its signals, and may wait for a stopped one's lock. */
            ju_status status = ju_suspend_thread(lane_ids[i], 5, &world[i]);
            seen.gone += status == JU_ERR_GONE;
            faults += status != JU_OK && status != JU_ERR_GONE && status != JU_ERR_TIMEOUT;
            faults += world[i].is_valid != (status == JU_OK);
        }
        for (size_t i = 0; i < LANES; i++)
            if (world[i].is_valid)
                inspect(&world[i], &seen);
        for (size_t i = 0; i < LANES; i++)
            faults += world[i].is_valid && ju_resume_thread(&world[i]);
        doze();
    }
    all_done = true;
    for (size_t i = 0; i < LANES; i++) {
        pthread_join(lanes[i], NULL);
        gen_arena_free(&scratch_arenas[i]);
    }
    print_message("%u stopped, %u complete, %u in generated code, %u gone, %u lives\n",
                  seen.stopped, seen.complete, seen.managed, seen.gone, lives);
    assert_int_equal(faults, 0);
    assert_true(seen.complete > seen.stopped / (ju_host_arch() == JU_ARCH_RISCV64 ? 10 : 2));
}

static target ring[RING];
static atomic_uint ring_ready, ring_done;
static unsigned holders[RING]; /* plain: only a thread's one holder may touch its count */

static void suspend_the_others(target *self) {
    for (ring_ready++; ring_ready < RING;)
        doze();
    for (size_t i = 0; i < RING_SUSPENSIONS; i++) {
        size_t other = ((size_t)(self - ring) + 1 + i % (RING - 1)) % RING;
        ju_suspension suspension;
        ju_cursor cursor;
        if (ju_suspend_thread(ring[other].id, PATIENCE_MS, &suspension)) {
            faults++;
            break;
        }
        faults += holders[other]++ != 0;
        faults += ju_cursor_init_suspended(&cursor, &suspension) != JU_OK;
        faults += --holders[other] != 0;
        faults += ju_resume_thread(&suspension) != JU_OK;
    }
    for (ring_done++; ring_done < RING;)
        doze();
}

TEST(threads_can_suspend_each_other) {
    faults = 0;
    for (size_t i = 0; i < RING; i++) {
        ring[i].body = suspend_the_others;
        launch_target(&ring[i]);
    }
    for (size_t i = 0; i < RING; i++)
        finish_target(&ring[i]);
    assert_int_equal(faults, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(threads_are_walked_while_they_start_throw_and_exit),
        cmocka_unit_test(threads_can_suspend_each_other),
    };
    return cmocka_run_group_tests(tests, prepare_suspension, close_assembler);
}
