/* C++ exceptions through a compiler's code, which the system unwinder knows only from our import.
 * usage: <import_plugin.cpp as a shared library> */
#include <exception>
#include <typeinfo>

#include "tests/dwarf/samples.h"

#include <jitunwind/import.h>

#include <dlfcn.h>
#include <link.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

namespace {

const char *path;
void *plugin;
ju_section eh_frame;
ju_handle handle;
int exits;

/* Finds the plug-in's .eh_frame, and spoils the header through which unwinders would find it. */
int take_eh_frame(dl_phdr_info *module, size_t /*size*/, void * /*context*/) {
    if (strcmp(module->dlpi_name, path) != 0)
        return 0;
    for (const auto *segment = module->dlpi_phdr; segment < module->dlpi_phdr + module->dlpi_phnum;
         segment++) {
        if (segment->p_type != PT_GNU_EH_FRAME)
            continue;
        uintptr_t address = module->dlpi_addr + segment->p_vaddr;
        ju_section header = {};
        header.bytes = reinterpret_cast<void *>(address);
        header.address = address;
        header.size = segment->p_memsz;
        ju_eh_frame_hdr hdr;
        assert_int_equal(ju_decode_eh_frame_hdr(&header, &hdr, nullptr), JU_OK);
        eh_frame.address = hdr.eh_frame_address;
        eh_frame.bytes = reinterpret_cast<void *>(hdr.eh_frame_address);
        eh_frame.size = 1 << 16; /* its terminator comes first */
        void *page = reinterpret_cast<void *>(address - address % getpagesize());
        assert_int_equal(mprotect(page, 1, PROT_READ | PROT_WRITE | PROT_EXEC), 0);
        *reinterpret_cast<volatile char *>(address) = 0;
    }
    return 1;
}

int load_plugin(void ** /*state*/) {
    plugin = dlopen(path, RTLD_NOW);
    return !plugin || !dl_iterate_phdr(take_eh_frame, nullptr);
}

const char *symbol_at(void * /*context*/, uint64_t start, void ** /*user_data*/) {
    Dl_info symbol;
    return dladdr(reinterpret_cast<void *>(start), &symbol) ? symbol.dli_sname : nullptr;
}

int import_plugin(void ** /*state*/) {
    ju_import_options options = {};
    options.name = symbol_at;
    options.lsda_format = JU_LSDA_ITANIUM;
    if (ju_register_eh_frame(&eh_frame, &options, &handle))
        fail_msg("%s", ju_error_message());
    exits = 0;
    return 0;
}

int withdraw_plugin(void ** /*state*/) {
    return ju_deregister(handle);
}

int call(const char *name, void (*callback)()) {
    return reinterpret_cast<int (*)(void (*)(), int *)>(dlsym(plugin, name))(callback, &exits);
}

bool terminates(const char *name, void (*callback)()) {
    enum { TERMINATED = 42 };
    pid_t child = fork();
    if (!child) {
        std::set_terminate([] { _exit(TERMINATED); });
        try {
            call(name, callback);
        } catch (...) {
        }
        _exit(0);
    }
    int status = 0;
    assert_int_equal(waitpid(child, &status, 0), child);
    return WIFEXITED(status) && WEXITSTATUS(status) == TERMINATED;
}

void without_the_import_a_throw_terminates(void ** /*state*/) {
    assert_true(terminates("catch_everything", [] { throw 7; }));
}

void imported_code_catches_by_type(void ** /*state*/) {
    assert_int_equal(call("catch_int_or_text", [] { throw 7; }), 7);
    assert_int_equal(call("catch_int_or_text", [] { throw "text"; }), 't');
    assert_int_equal(call("catch_everything", [] { throw 7.0; }), -1);
    assert_int_equal(exits, 2);
}

void other_exceptions_pass_after_the_cleanup(void ** /*state*/) {
    long caught = 0;
    try {
        call("catch_int_or_text", [] { call("let_only_long_pass", [] { throw 7L; }); });
    } catch (long number) {
        caught = number;
    }
    assert_int_equal(caught, 7);
    assert_int_equal(exits, 1);
    assert_true(terminates("let_only_long_pass", [] { throw 7; }));
}

ju_function caller;
ju_clause clauses[8];
size_t clause_count;

void note_caller() {
    assert_true(ju_lookup(ju_return_pc(__builtin_return_address(0)), &caller));
    clause_count = ju_find_clauses(&caller, clauses, SAMPLE_COUNT(clauses));
}

/* Compilers differ on where in a chain the cleanup goes. */
const ju_clause &nth_clause(ju_clause_kind kind, size_t number) {
    size_t i = 0;
    while (i < clause_count && (clauses[i].kind != kind || number--))
        i++;
    assert_true(i < clause_count);
    return clauses[i];
}

void a_call_has_the_name_and_clauses_of_its_source(void ** /*state*/) {
    call("catch_int_or_text", note_caller);
    assert_string_equal(caller.name, "catch_int_or_text");
    assert_int_equal(clause_count, 3);
    assert_ptr_equal(nth_clause(JU_CLAUSE_CATCH, 0).type, &typeid(int));
    assert_ptr_equal(nth_clause(JU_CLAUSE_CATCH, 1).type, &typeid(const char *));
    assert_int_equal(nth_clause(JU_CLAUSE_FAULT, 0).filter, 0);
    ju_function landing;
    assert_true(
        ju_lookup(ju_pc{caller.start + static_cast<int32_t>(clauses[0].handler), false}, &landing));

    call("catch_everything", note_caller);
    assert_int_equal(clause_count, 1);
    assert_null(nth_clause(JU_CLAUSE_CATCH, 0).type);

    call("let_only_long_pass", note_caller);
    assert_int_equal(static_cast<int32_t>(nth_clause(JU_CLAUSE_SPECIFICATION, 0).filter), -1);
}

} // namespace

#define IMPORTED(name) cmocka_unit_test_setup_teardown(name, import_plugin, withdraw_plugin)

int main(int argc, char **argv) {
    path = argv[argc - 1];
    const CMUnitTest tests[] = {
        cmocka_unit_test(without_the_import_a_throw_terminates),
        IMPORTED(imported_code_catches_by_type),
        IMPORTED(other_exceptions_pass_after_the_cleanup),
        IMPORTED(a_call_has_the_name_and_clauses_of_its_source),
        cmocka_unit_test(without_the_import_a_throw_terminates),
    };
    return cmocka_run_group_tests(tests, load_plugin, nullptr);
}
