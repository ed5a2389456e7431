add_library(ju_throw_assembler STATIC assembler.c events.c)
target_link_libraries(ju_throw_assembler PUBLIC ju_test_support ju_cmocka)
add_library(ju_throw_harness STATIC cxx_frames.cpp harness.c
    program_code.c program_model.c program_parse.c program_random.c)
target_link_libraries(ju_throw_harness PUBLIC ju_throw_assembler)

foreach(name handlers native_frames personality)
    ju_add_test(throw_${name} SOURCES ${name}.c LIBRARIES ju_throw_harness ACCEL)
endforeach()

# An emulator spends its time translating code that runs once, and ThreadSanitizer on dropped frames.
set(programs 200)
if(CMAKE_CROSSCOMPILING_EMULATOR MATCHES qemu OR JU_SANITIZE MATCHES thread)
    set(programs 30)
endif()
ju_add_test(throw_random_programs SOURCES random_programs.c LIBRARIES ju_throw_harness ACCEL
    ARGS ${programs})

foreach(name aborts clauses hooks interpreter signals signing traces)
    ju_add_test(throw_${name} SOURCES ${name}.c LIBRARIES ju_throw_harness)
endforeach()

# It replaces malloc, which the sanitizers do too.
if(NOT JU_SANITIZE)
    ju_add_test(throw_no_allocation SOURCES no_allocation.c ../unwind/allocations.c
        LIBRARIES ju_throw_harness)
endif()

# The personality and the hand-over of native frames depend on which unwinder is the system's.
if(JU_NATIVE)
    set(libgcc "${JU_DEPS}/gcc-16/lib")
    set(llvm "${JU_DEPS}/llvm-libunwind/lib/libunwind.so.1")
    foreach(program throw_native_frames throw_random_programs)
        ju_run_in(${program} gcc16 "${libgcc}" libgcc "LD_LIBRARY_PATH=${libgcc}")
        ju_run_in(${program} llvm "${llvm}" llvm+libgcc "LD_PRELOAD=${llvm}")
        ju_run_in(${program} nongnu "${NONGNU_LIBUNWIND}" nongnu+libgcc
            "LD_PRELOAD=${NONGNU_LIBUNWIND}")
    endforeach()
endif()

include(runtimes.cmake)

# The same under a model of x86-64's shadow stack.
if(JU_NATIVE AND JU_HAS_CF_PROTECTION AND CMAKE_SIZEOF_VOID_P EQUAL 8)
    foreach(name runner control stack)
        add_executable(shadow_${name} shadow_${name}.c)
        target_link_libraries(shadow_${name} PRIVATE ju_throw_harness jitunwind::jitunwind)
    endforeach()
    target_compile_options(shadow_control PRIVATE -fcf-protection=none)

    function(ju_run_with_shadow_stack name program)
        ju_add_command_test(shadow_${name} COMMAND shadow_runner $<TARGET_FILE:${program}> ${ARGN})
    endfunction()
    foreach(name control stack)
        ju_run_with_shadow_stack(${name} shadow_${name})
    endforeach()
    set_tests_properties(shadow_control PROPERTIES PASS_REGULAR_EXPRESSION "a return does not match")
    foreach(name hooks interpreter personality signals)
        ju_run_with_shadow_stack(${name} throw_${name})
    endforeach()
    ju_run_with_shadow_stack(random_programs throw_random_programs 1)
    ju_run_with_shadow_stack(cursor unwind_cursor)
    if(EXISTS "${libgcc}")
        ju_run_with_shadow_stack(stack_gcc16 shadow_stack)
        set_tests_properties(shadow_stack_gcc16 PROPERTIES ENVIRONMENT "LD_LIBRARY_PATH=${libgcc}")
    endif()
endif()
