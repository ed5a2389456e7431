/* AArch64 frames that hold SVE vectors. Their rules are expressions in the pseudo-register VG, the
 * vector length, which no signal context or saved register gives. */
#include "tests/unwind/sve_frames.h"
#include "tests/unwind/walks.h"

#include <sys/mman.h>
#include <sys/prctl.h>

/* Returns the length in bytes that the thread has from now on. */
static size_t set_vector_length(size_t wanted) {
    int answer = prctl(PR_SVE_SET_VL, wanted, 0, 0, 0);
    if (answer < 0) {
        print_message("this CPU has no SVE\n");
        skip();
    }
    return (size_t)(answer & PR_SVE_VL_LEN_MASK);
}

static size_t leaf_frame_size;

static void walk_and_allow_store(int signal, siginfo_t *info, void *context) {
    (void)signal;
    ju_cursor cursor;
    ju_cursor_init_context(&cursor, context);
    leaf_frame_size = (size_t)(frame_of(&cursor).cfa - frame_of(&cursor).sp);
    agree_with_libgcc(0);
    assert_int_equal(mprotect(info->si_addr, 1, PROT_READ | PROT_WRITE), 0);
}

TEST(an_interrupted_leaf_is_walked_at_each_vector_length) {
    handle_signal(SIGSEGV, walk_and_allow_store, 0);
    for (size_t wanted = 16; wanted <= 256; wanted *= 4) {
        size_t length = set_vector_length(wanted);
        int *page = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        store_from_sve_leaf(page);
        munmap(page, 1);
        assert_in_range(leaf_frame_size, length, length + 32);
    }
}

TEST(frames_that_save_vectors_are_walked_at_each_vector_length) {
    for (size_t wanted = 16; wanted <= 256; wanted *= 4) {
        set_vector_length(wanted);
        call_from_sve_frames(agree_with_libgcc);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_interrupted_leaf_is_walked_at_each_vector_length),
        cmocka_unit_test(frames_that_save_vectors_are_walked_at_each_vector_length),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
