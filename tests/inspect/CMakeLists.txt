add_library(ju_suspend_target STATIC suspend_target.c)
target_link_libraries(ju_suspend_target PUBLIC ju_throw_harness)

ju_add_test(inspect_suspend SOURCES suspend_test.c INTERNAL
    LIBRARIES ju_suspend_target ju_throw_harness)
foreach(name suspend_stress snapshot)
    ju_add_test(inspect_${name} SOURCES ${name}_test.c LIBRARIES ju_suspend_target)
endforeach()
# Not every linker gives rules to the stub that binds a symbol lazily.
target_link_options(inspect_suspend_stress PRIVATE LINKER:-z,now)

# It single-steps, which the sanitizers' own runtimes cannot bear.
if(NOT JU_SANITIZE)
    ju_add_test(inspect_check SOURCES check_test.c LIBRARIES ju_walks)
    ju_add_test(inspect_check_native SOURCES check_native_test.c LIBRARIES ju_walks)
endif()

if(JU_NATIVE AND CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
    ju_add_test(inspect_check_throw SOURCES check_throw.cpp ACCEL)
    add_library(inspect_check_preload MODULE check_preload.c)
    target_link_libraries(inspect_check_preload PRIVATE jitunwind::jitunwind ${JU_SYSTEM_LIBRARIES})
    foreach(example demo small_language asmjit)
        if(TARGET ${example})
            ju_add_command_test(inspect_check_${example} COMMAND ${example}
                ENVIRONMENT LD_BIND_NOW=1 "LD_PRELOAD=$<TARGET_FILE:inspect_check_preload>")
        endif()
    endforeach()
endif()

# The crash report.
add_library(ju_crash_child STATIC crash_child.c)
target_link_libraries(ju_crash_child PUBLIC ju_walks)
ju_add_test(inspect_crash SOURCES crash_test.c LIBRARIES ju_crash_child ACCEL
    ENVIRONMENT TSAN_OPTIONS=report_signal_unsafe=0)
ju_add_test(inspect_crash_chain SOURCES crash_chain_test.c LIBRARIES ju_crash_child
    ENVIRONMENT TSAN_OPTIONS=report_signal_unsafe=0)
if(JU_NATIVE)
    add_library(crash_plugin MODULE crash_plugin.c)
    target_link_libraries(crash_plugin PRIVATE jitunwind::static)
    foreach(program crash_program crash_program_asan)
        add_executable(${program} crash_program.c)
        target_link_libraries(${program} PRIVATE ${JU_SYSTEM_LIBRARIES})
    endforeach()
    target_compile_options(crash_program_asan PRIVATE -fsanitize=address)
    target_link_options(crash_program_asan PRIVATE -fsanitize=address)
    ju_add_test(inspect_crash_preload SOURCES crash_preload_test.c LIBRARIES ju_crash_child
        ARGS $<TARGET_FILE:jitunwind> $<TARGET_FILE:jitunwind-accel> $<TARGET_FILE:crash_plugin>
            $<TARGET_FILE:crash_program> $<TARGET_FILE:crash_program_asan>)
endif()
