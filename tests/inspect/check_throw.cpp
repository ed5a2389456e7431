// C++ exceptions pass through generated frames while the checker lets the unwinder run at full
// speed. The handlers and the calls that follow must be checked, with no false alarm.
#include "tests/support/gen.h"

#include <cstdio>
#include <jitunwind/jitunwind.h>

namespace {

gen_function chain[3];
gen_function last;
int caught;

uintptr_t throw_it(uintptr_t value) {
    throw value;
}

uintptr_t catch_it(uintptr_t value) {
    try {
        gen_run(chain[0], reinterpret_cast<uintptr_t>(throw_it), value, 0);
    } catch (uintptr_t) {
        caught++;
    }
    return value;
}

// Exceptions are caught both above all generated frames and between them.
void run(void *) {
    for (size_t i = 0; i < 3; i++) {
        catch_it(i);
        gen_run(chain[i], reinterpret_cast<uintptr_t>(catch_it), i, 0);
    }
    gen_run(last, reinterpret_cast<uintptr_t>(catch_it), 0, 0);
}

} // namespace

int main() {
    gen_arena arena = gen_arena_new(1 << 16, 0);
    gen_chain(&arena, "link", chain, 3);
    last = chain[0];
    if (ju_check_rules(run, nullptr, nullptr) != JU_OK || caught != 7) {
        std::printf("caught %d; %s\n", caught, ju_error_message());
        return 1;
    }

    // This one's rules are wrong only after its callee has caught an exception.
    gen *g = gen_new(JU_ARCH_HOST);
    gen_frame frame = {};
    frame.saved = GEN_ALL;
    gen_prologue(g, frame);
    gen_call1(g, gen_argument(0), gen_argument(1));
    size_t wrong_from = g->size;
    ju_emit_adjust_stack(g->builder, wrong_from, -16);
    gen_return(g, gen_result());
    last = gen_register(g, &arena, "wrong");
    gen_free(g);
    ju_check_report report;
    ju_status status = ju_check_rules(run, nullptr, &report);
    std::puts(ju_error_message());
    return status != JU_ERR_MALFORMED || report.function != last.handle ||
           report.offset != wrong_from;
}
