// Code that a test assembles with asmjit and then runs.
#ifndef TESTS_INFER_ASSEMBLED_H
#define TESTS_INFER_ASSEMBLED_H

#include "tests/infer/running.h"

#include <asmjit/core.h>

template <typename Assembler> struct Assembled : Assembler {
    asmjit::JitRuntime runtime;
    asmjit::CodeHolder holder;

    Assembled() {
        holder.init(runtime.environment());
        holder.attach(this);
    }

    asmjit::Label here() {
        asmjit::Label label = this->newLabel();
        this->bind(label);
        return label;
    }

    void *place() {
        void *start = nullptr;
        assert_int_equal(runtime.add(&start, &holder), asmjit::kErrorOk);
        return start;
    }

    // The code takes `visit` and a number, which chooses among so many paths.
    void check(long paths, size_t entry = 0, const ju_code_options *options = nullptr) {
        void *start = place();
        check_inferred(start, holder.codeSize(), paths, entry, options);
    }
};

#endif
