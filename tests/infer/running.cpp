// Backtraces, exceptions and single steps through generated code.
#include "tests/infer/running.h"

#include "tests/infer/step.h"

#include <jitunwind/jitunwind.h>

#include <string>
#include <vector>

namespace {

enum class Task { Return, Trace, Throw } task;
std::vector<void *> trace;

struct Thrown {};

// Whether a backtrace from `visit` reaches the caller of this function.
__attribute__((noinline)) bool trace_reaches_caller(const std::function<void()> &run) {
    task = Task::Trace;
    trace.clear();
    run();
    assert_false(trace.empty());
    for (void *pc : trace)
        if (pc == __builtin_extract_return_addr(__builtin_return_address(0)))
            return true;
    return false;
}

std::string name_of(void *return_address) {
    ju_symbol symbol;
    char name[32];
    ju_symbolize(ju_return_pc(return_address), &symbol, name, sizeof name);
    return name;
}

} // namespace

__attribute__((noinline)) long visit() {
    if (task == Task::Throw)
        throw Thrown();
    if (task == Task::Trace && trace.empty()) {
        // A cursor goes by rules alone, where a backtrace would also follow frame pointers.
        ju_cursor cursor;
        ju_cursor_init(&cursor);
        do {
            ju_frame frame;
            ju_get_frame(&cursor, &frame);
            trace.push_back(reinterpret_cast<void *>(frame.pc));
        } while (ju_step(&cursor) == JU_OK);
    }
    return 0;
}

void check_inferred(void *code, size_t size, const std::function<void()> &run,
                    const ju_code_options *options) {
    assert_false(trace_reaches_caller(run));

    ju_handle handle = 0;
    ju_builder *builder = ju_builder_new(JU_ARCH_HOST);
    if (options)
        ju_describe_code_with(builder, code, size, options);
    if (options ? ju_register(builder, "inferred", code, size, &handle)
                : ju_register_code("inferred", code, size, &handle))
        fail_msg("%s", ju_error_message());
    ju_builder_free(builder);

    assert_true(trace_reaches_caller(run));
    size_t named = 0;
    for (void *pc : trace)
        named += name_of(pc) == "inferred";
    assert_true(named > 0);

    task = Task::Throw;
    bool is_caught = false;
    try {
        run();
    } catch (Thrown) {
        is_caught = true;
    }
    assert_true(is_caught);

    task = Task::Return;
    auto call = [](void *function) { (*static_cast<std::function<void()> *>(function))(); };
    std::function<void()> copy = run;
    bool holds = !CAN_STEP || check_by_stepping(code, size, call, &copy) > 2;
    assert_int_equal(ju_deregister(handle), JU_OK);
    assert_true(holds);
}

void check_inferred(void *code, size_t size, long paths, size_t entry,
                    const ju_code_options *options) {
    auto *function =
        reinterpret_cast<long (*)(long (*)(), long)>(static_cast<char *>(code) + entry);
    for (long path = 0; path < paths; path++)
        check_inferred(code, size, [=] { function(visit, path); }, options);
}
