# The matrix of unwinders. A few programs are linked in different ways, and run in many settings.
add_library(ju_test_thrower OBJECT thrower.cpp)
target_include_directories(ju_test_thrower PRIVATE "${PROJECT_SOURCE_DIR}/include")
set_target_properties(ju_test_thrower PROPERTIES POSITION_INDEPENDENT_CODE ON)

ju_add_test(register_unwinders ACCEL LIBRARIES ju_test_thrower
    SOURCES unwinders_test.c throw_cases.c change_cases.c reuse_cases.c foreign_cases.c takeover_cases.c)

if(NOT JU_NATIVE)
    return()
endif()

set(accel "$<TARGET_FILE:jitunwind::accel>")
set(llvm "${JU_DEPS}/llvm-libunwind/lib/libunwind.so.1")
find_library(NONGNU_LIBUNWIND libunwind.so.8)

# ju_run_in(<program> <setting> <file that it needs> <routes> <NAME=value>...)
function(ju_run_in program setting needed routes)
    ju_add_command_test(${program}_${setting} COMMAND ${program} NEEDS ${needed}
        ENVIRONMENT JU_TEST_ROUTES=${routes} ${ARGN})
endfunction()

foreach(version 13 14 15 16)
    set(folder "${JU_DEPS}/gcc-${version}/lib")
    set(environment "LD_LIBRARY_PATH=${folder}" JU_TEST_THROWER=gcc-${version}/)
    set(routes libgcc)
    if(version LESS 15)
        set(routes libgcc+repair)
    endif()
    ju_run_in(register_unwinders gcc${version} "${folder}" ${routes} ${environment})
    ju_run_in(register_unwinders_accel gcc${version} "${folder}" accel ${environment})
endforeach()

ju_run_in(register_unwinders preloaded "" accel "LD_PRELOAD=${accel}")
ju_run_in(register_unwinders accel_after_libgcc "" libgcc "LD_PRELOAD=libgcc_s.so.1 ${accel}")
ju_run_in(register_unwinders accel_loaded_late "" libgcc "JU_TEST_LOAD=${accel}")

set(environment JU_TEST_THROWER=libunwind.so.1)
ju_run_in(register_unwinders llvm "${llvm}" llvm+libgcc "LD_PRELOAD=${llvm}" ${environment})
ju_run_in(register_unwinders accel_before_llvm "${llvm}" llvm+libgcc
    "LD_PRELOAD=${accel} ${llvm}" ${environment})
ju_run_in(register_unwinders_accel after_llvm "${llvm}" llvm+libgcc "LD_PRELOAD=${llvm}" ${environment})

set(nongnu "${NONGNU_LIBUNWIND}")
ju_run_in(register_unwinders nongnu_first "${nongnu}" nongnu+libgcc
    "LD_PRELOAD=${nongnu}" JU_TEST_THROWER=libunwind.so.8)
ju_run_in(register_unwinders_accel nongnu_first "${nongnu}" nongnu+accel
    "LD_PRELOAD=${nongnu}" JU_TEST_THROWER=libunwind.so.8)
ju_run_in(register_unwinders nongnu_last "${nongnu}" nongnu+libgcc
    "LD_PRELOAD=libgcc_s.so.1 ${nongnu}" JU_TEST_THROWER=libgcc_s)
ju_run_in(register_unwinders nongnu_loaded_late "${nongnu}" nongnu+libgcc
    "JU_TEST_LOAD_LATER=${nongnu}" JU_TEST_THROWER=libgcc_s)

# The same objects with another core or link options, with and without the accelerator.
function(ju_relink_unwinders name core routes routes_with_accel)
    set(program register_unwinders_${name})
    add_executable(${program} $<TARGET_OBJECTS:register_unwinders>)
    add_dependencies(${program} register_unwinders)
    set_target_properties(${program} PROPERTIES LINKER_LANGUAGE CXX)
    target_link_libraries(${program} PRIVATE
        ju_test_thrower ju_test_support jitunwind::${core} ju_cmocka ${JU_SYSTEM_LIBRARIES} ${ARGN})
    ju_run_in(${program} alone "" ${routes})
    ju_run_in(${program} preloaded "" ${routes_with_accel} "LD_PRELOAD=${accel}")
endfunction()

ju_relink_unwinders(static_core static libgcc libgcc)
ju_relink_unwinders(own_libgcc jitunwind libgcc+private accel+private -static-libgcc)
ju_relink_unwinders(own_libgcc_static_core static libgcc+private libgcc+private -static-libgcc)
ju_relink_unwinders(own_runtime jitunwind libgcc+private accel+private
    -static-libgcc -static-libstdc++)
ju_relink_unwinders(own_runtime_static_core static libgcc+private libgcc+private
    -static-libgcc -static-libstdc++)

# Without PIE, the address of __register_frame is that of the program's own PLT entry.
add_library(register_no_pie OBJECT no_pie.c)
target_include_directories(register_no_pie PRIVATE "${PROJECT_SOURCE_DIR}/include")
target_compile_options(register_no_pie PRIVATE -fno-pie)
ju_relink_unwinders(no_pie jitunwind libgcc accel register_no_pie -no-pie)

add_executable(register_fully_static standalone.c)
target_link_libraries(register_fully_static PRIVATE
    ju_test_thrower ju_test_support jitunwind::static -static)
ju_add_command_test(register_fully_static COMMAND register_fully_static)

# musl-gcc wraps the system's gcc, so one build of the project is enough for it.
find_program(MUSL_GCC musl-gcc)
if(NOT MUSL_GCC)
    ju_run_in(register musl "${MUSL_GCC}" libgcc)
elseif(CMAKE_C_COMPILER_ID STREQUAL GNU)
    get_target_property(support ju_test_support SOURCES)
    list(TRANSFORM support PREPEND "${PROJECT_SOURCE_DIR}/tests/support/")
    set(sources
        "${CMAKE_CURRENT_SOURCE_DIR}/standalone.c" "${CMAKE_CURRENT_SOURCE_DIR}/thrower_forced.c")
    set(compile "${MUSL_GCC}" -std=c11 -Wall -Werror -fexceptions -D_GNU_SOURCE -r
        "-I${PROJECT_SOURCE_DIR}" "-I${PROJECT_SOURCE_DIR}/include")
    add_custom_command(OUTPUT register_musl register_musl_static musl_core.o VERBATIM
        DEPENDS ${JU_CORE_SOURCES} ${support} ${sources} jitunwind-static
        COMMAND ${compile} ${JU_CORE_SOURCES} ${support} -o musl_core.o
        COMMAND ${compile} musl_core.o ${sources} -o musl.o
        COMMAND "${MUSL_GCC}" musl.o -Wl,--eh-frame-hdr -o register_musl
        COMMAND "${MUSL_GCC}" musl.o -Wl,--eh-frame-hdr -static -u pthread_once
            -o register_musl_static) # That libgcc refers to it weakly, but always calls it.
    add_custom_target(register_musl_programs ALL DEPENDS register_musl register_musl_static)
    foreach(program register_musl register_musl_static)
        ju_add_command_test(${program} COMMAND "${CMAKE_CURRENT_BINARY_DIR}/${program}")
    endforeach()
endif()

add_executable(register_plugins plugins_test.c)
target_include_directories(register_plugins PRIVATE "${PROJECT_SOURCE_DIR}/include")
target_link_libraries(register_plugins PRIVATE ju_cmocka ${JU_SYSTEM_LIBRARIES})
set(command register_plugins "${CMAKE_CURRENT_BINARY_DIR}")
ju_add_command_test(register_plugins COMMAND ${command})
ju_add_command_test(register_plugins_preloaded COMMAND ${command}
    ENVIRONMENT JU_TEST_ACCEL=1 "LD_PRELOAD=${accel}")

function(ju_add_plugin name)
    add_library(register_plugin_${name} MODULE plugin.c)
    target_link_libraries(register_plugin_${name} PRIVATE
        ju_test_thrower ju_test_support ${ARGN} -Wl,--exclude-libs,ALL)
    add_dependencies(register_plugins register_plugin_${name})
endfunction()

ju_add_plugin(shared jitunwind::jitunwind)
ju_add_plugin(own_core_a jitunwind::static)
ju_add_plugin(own_core_b jitunwind::static)
ju_add_plugin(own_libgcc jitunwind::jitunwind -static-libgcc -static-libstdc++)
