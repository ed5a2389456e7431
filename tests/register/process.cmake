# Living in other people's processes: fork, allocators, the loader, and the preload.
ju_add_test(register_fork ACCEL SOURCES fork_test.c LIBRARIES ju_test_thrower)
ju_add_test(register_true_fde ACCEL SOURCES true_fde_test.c LIBRARIES ju_test_churn)

if(NOT JU_NATIVE)
    return()
endif()

set(preload JU_TEST_ACCEL=1 "LD_PRELOAD=${accel}")

# A cmocka program that links nothing of ours.
function(ju_add_host name source)
    add_executable(${name} ${source})
    target_include_directories(${name} PRIVATE "${PROJECT_SOURCE_DIR}/include")
    target_link_libraries(${name} PRIVATE ju_cmocka ${JU_SYSTEM_LIBRARIES} ${ARGN})
    add_dependencies(${name} jitunwind-accel register_plugins)
endfunction()

# ---- Awkward times to be called ----

add_library(register_entry_plugin MODULE entry_plugin.c)
set(plugin $<TARGET_FILE:register_entry_plugin>)
ju_add_test(register_entry ACCEL SOURCES entry_test.c LIBRARIES ju_test_thrower -rdynamic
    ARGS ${plugin})
add_dependencies(register_entry register_entry_plugin)
ju_add_command_test(register_entry_early COMMAND register_entry ${plugin} early)
ju_add_command_test(register_entry_early_accel COMMAND register_entry_accel ${plugin} early
    ENVIRONMENT JU_TEST_ACCEL=1)

# ---- fork beside throwing threads, and Debian's allocators and heap profilers ----

ju_add_test(register_busy_fork ACCEL SOURCES busy_fork_test.c LIBRARIES ju_test_thrower)

# The same objects with other link options, with ju_accelerate and under the preload.
function(ju_relink_busy_fork name malloc_module)
    set(program register_busy_fork_${name})
    add_executable(${program} $<TARGET_OBJECTS:register_busy_fork>)
    add_dependencies(${program} register_busy_fork)
    set_target_properties(${program} PROPERTIES LINKER_LANGUAGE CXX)
    target_link_libraries(${program} PRIVATE ju_test_thrower ju_test_support jitunwind::jitunwind
        ju_cmocka ${JU_SYSTEM_LIBRARIES} ${ARGN})
    set(environment JU_TEST_MALLOC=${malloc_module} ${profiling})
    ju_add_command_test(${program} COMMAND ${program} ENVIRONMENT ${environment})
    ju_add_command_test(${program}_preloaded COMMAND ${program}
        ENVIRONMENT ${environment} ${preload})
endfunction()

set(profiling MALLOC_CONF=prof:true,lg_prof_sample:12 TCMALLOC_SAMPLE_PARAMETER=4096)
ju_relink_busy_fork(no_pie libc. register_no_pie -no-pie)

foreach(allocator jemalloc tcmalloc mimalloc)
    find_library(${allocator}_LIBRARY NAMES ${allocator} lib${allocator}.so.2)
    set(library "${${allocator}_LIBRARY}")
    if(NOT library)
        ju_add_skipped_test(register_busy_fork_${allocator} "lib${allocator} is missing")
        continue()
    endif()
    ju_relink_busy_fork(${allocator} lib${allocator} -Wl,--no-as-needed "${library}")
    set(environment JU_TEST_ACCEL=1 JU_TEST_MALLOC=lib${allocator} ${profiling})
    ju_add_command_test(register_busy_fork_${allocator}_before_accel COMMAND register_busy_fork
        ENVIRONMENT ${environment} "LD_PRELOAD=${library} ${accel}")
    ju_add_command_test(register_busy_fork_${allocator}_after_accel COMMAND register_busy_fork
        ENVIRONMENT ${environment} "LD_PRELOAD=${accel} ${library}")
endforeach()

find_library(JEMALLOC_ARCHIVE libjemalloc_pic.a)
if(JEMALLOC_ARCHIVE)
    ju_relink_busy_fork(static_jemalloc static_jemalloc -Wl,-u,malloc "${JEMALLOC_ARCHIVE}" m)
endif()

set(profilers "${jemalloc_LIBRARY}" "${tcmalloc_LIBRARY}")
set(command "${CMAKE_CURRENT_SOURCE_DIR}/heap_profilers.sh" ${accel}
    $<TARGET_FILE:register_true_fde> ${profilers})
set(folder "${JU_DEPS}/gcc-16/lib")
ju_add_command_test(register_heap_profilers COMMAND ${command} NEEDS heaptrack ${profilers})
ju_add_command_test(register_heap_profilers_gcc_16 COMMAND ${command}
    NEEDS heaptrack ${profilers} "${folder}" ENVIRONMENT "LD_LIBRARY_PATH=${folder}")

# ---- Each libgcc ----

# Sets `plugin` to a module with a private copy of libgcc, from this archive or the compiler's own.
function(ju_add_private_libgcc version)
    set(name register_resources_plugin_${version})
    add_library(${name} MODULE resources_plugin.c)
    target_link_libraries(${name} PRIVATE jitunwind::jitunwind ${ARGN} -static-libgcc)
    add_dependencies(register_resources ${name})
    set(plugin $<TARGET_FILE:${name}> PARENT_SCOPE)
endfunction()

ju_add_test(register_resources SOURCES resources_test.c LIBRARIES ju_test_thrower
    ARGS $<TARGET_FILE:register_resources_plugin_system>)
ju_add_private_libgcc(system)
ju_add_host(register_frame_family frame_family_test.c gcc_s)
ju_add_host(register_accelerate accelerate_test.c)
set(accelerate register_accelerate "${CMAKE_CURRENT_BINARY_DIR}")

foreach(version system 13 14 15 16)
    set(options ENVIRONMENT)
    if(NOT version STREQUAL system)
        set(folder "${JU_DEPS}/gcc-${version}/lib")
        set(options NEEDS "${folder}" ENVIRONMENT "LD_LIBRARY_PATH=${folder}")
        set(archive "${JU_DEPS}/static-libgcc-${version}/libgcc_eh.a")
        if(EXISTS "${archive}")
            ju_add_private_libgcc(${version} "${archive}")
            ju_add_command_test(register_resources_gcc_${version}
                COMMAND register_resources ${plugin} ${options})
        else()
            ju_add_skipped_test(register_resources_gcc_${version} "${archive} is missing")
        endif()
    endif()
    set(name register_frame_family_gcc_${version})
    ju_add_command_test(${name} COMMAND register_frame_family ${options})
    ju_add_command_test(${name}_preloaded COMMAND register_frame_family ${options} ${preload})
    ju_add_command_test(register_accelerate_gcc_${version} COMMAND ${accelerate} ${options})
endforeach()
ju_add_command_test(register_accelerate_preloaded COMMAND ${accelerate} ENVIRONMENT ${preload})

# Fedora, Arch and others link libgcc_s so that its slots are read-only. This makes such a one.
set(relro "${CMAKE_CURRENT_BINARY_DIR}/relro")
set(unhide python3 "${CMAKE_CURRENT_SOURCE_DIR}/unhide_functions.py")
execute_process(COMMAND "${CMAKE_C_COMPILER}" -print-file-name=libgcc_eh.a
    OUTPUT_VARIABLE libgcc_eh OUTPUT_STRIP_TRAILING_WHITESPACE)
get_filename_component(compiler_folder "${libgcc_eh}" DIRECTORY)
file(MAKE_DIRECTORY "${relro}")
add_custom_command(OUTPUT "${relro}/libgcc_s.so.1" WORKING_DIRECTORY "${relro}" VERBATIM
    DEPENDS unhide_functions.py
    COMMAND ${unhide} "${libgcc_eh}" unwinder.a
    COMMAND ${unhide} "${compiler_folder}/libgcc.a" arithmetic.a
    COMMAND "${CMAKE_C_COMPILER}" -shared -nodefaultlibs -Wl,-z,now,-z,relro,-soname,libgcc_s.so.1
        -Wl,-u,__popcountdi2,-u,__udivti3,-u,__udivmodti4
        -Wl,--whole-archive unwinder.a -Wl,--no-whole-archive arithmetic.a -lc -o libgcc_s.so.1)
add_custom_target(register_relro_libgcc DEPENDS "${relro}/libgcc_s.so.1")
add_dependencies(register_accelerate register_relro_libgcc)
ju_add_command_test(register_accelerate_relro COMMAND ${accelerate}
    ENVIRONMENT JU_TEST_RELRO=1 "LD_LIBRARY_PATH=${relro}")

set(folder "${JU_DEPS}/gcc-14/lib")
ju_add_host(register_own_libgcc own_libgcc_test.c)
ju_add_command_test(register_own_libgcc NEEDS "${folder}" ENVIRONMENT ${preload}
    COMMAND register_own_libgcc "${folder}" $<TARGET_FILE:register_plugin_shared>)

# LLVM's libunwind is linked so that it is never unloaded.
if(NONGNU_LIBUNWIND)
    ju_add_test(register_unloaded_unwinder SOURCES unloaded_unwinder_test.c
        LIBRARIES ju_test_thrower ARGS "${NONGNU_LIBUNWIND}")
else()
    ju_add_skipped_test(register_unloaded_unwinder "libunwind.so.8 is missing")
endif()
