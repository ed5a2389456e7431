// What the tests that run generated code ask of it.
#ifndef TESTS_INFER_RUNNING_H
#define TESTS_INFER_RUNNING_H

#include <jitunwind/infer.h>

#include <csetjmp>
#include <cstdarg>
#include <cstddef>
#include <cstdint>
#include <functional>

extern "C" {
#include <cmocka.h>
}

// Generated code calls this. It returns 0, takes a backtrace or throws, as the check needs.
long visit();

// `run` calls the code once, which must call `visit`. Without rules a backtrace must stop there.
// With inferred ones it must name the code and go on, a throw must arrive, and the rules must hold
// at each instruction.
void check_inferred(void *code, size_t size, const std::function<void()> &run,
                    const ju_code_options *options = nullptr);

// The same for a function that takes `visit` and a number, with each number below `paths`.
void check_inferred(void *code, size_t size, long paths, size_t entry = 0,
                    const ju_code_options *options = nullptr);

#endif
