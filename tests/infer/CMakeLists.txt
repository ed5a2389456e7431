if(NOT TARGET jitunwind::infer)
    if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|aarch64)$")
        ju_add_command_test(infer COMMAND sh -c "echo 'Zydis is not installed' && exit 77")
    endif()
    return()
endif()

# The decoders, which the shared library hides.
add_library(ju_infer_decoders STATIC
    ../../infer/aarch64.c ../../infer/x86_64.c ../../infer/x86_form.c)
target_link_libraries(ju_infer_decoders PUBLIC jitunwind::infer PRIVATE ju_zydis)

ju_add_test(infer_options SOURCES options_test.c LIBRARIES jitunwind::infer)
ju_add_test(infer_x86_forms SOURCES x86_forms_test.c LIBRARIES ju_infer_decoders)
ju_add_test(infer_aarch64_decoder SOURCES aarch64_decoder_test.c NATIVE_ONLY
    LIBRARIES ju_infer_decoders)

# One host reads the libraries of both CPUs.
if(JU_NATIVE)
    add_library(ju_infer_oracle STATIC oracle.c)
    target_link_libraries(ju_infer_oracle PUBLIC ju_infer_decoders PRIVATE elf)
    add_executable(infer_compare compare.c)
    target_link_libraries(infer_compare PRIVATE ju_infer_oracle)
    ju_add_test(infer_compilers SOURCES compilers_test.c LIBRARIES ju_infer_oracle)
    target_compile_definitions(infer_compilers PRIVATE "DEPS=\"${JU_DEPS}\"")
endif()

# Never built: it gives the linters a command line for the other CPU's files.
add_library(ju_infer_lint OBJECT EXCLUDE_FROM_ALL step_aarch64.c shapes_aarch64.cpp)
target_include_directories(ju_infer_lint PRIVATE "${PROJECT_SOURCE_DIR}/include")

set(cpu ${CMAKE_SYSTEM_PROCESSOR})
if(NOT EXISTS "${CMAKE_CURRENT_SOURCE_DIR}/step_${cpu}.c")
    return()
endif()
find_path(JU_GENERATORS_INCLUDE_DIR libtcc.h)
foreach(name asmjit pcre2-8 tcc)
    find_library(JU_${name}_LIBRARY ${name})
    if(NOT JU_${name}_LIBRARY)
        ju_add_command_test(infer_generators COMMAND sh -c "echo '${name} is not installed' && exit 77")
        return()
    endif()
endforeach()

add_library(ju_infer_running STATIC running.cpp step_${cpu}.c)
target_include_directories(ju_infer_running SYSTEM PUBLIC "${JU_GENERATORS_INCLUDE_DIR}")
# The sanitizers' runtimes cannot bear single steps, so their builds check all but those.
string(COMPARE EQUAL "${JU_SANITIZE}" "" can_step)
target_compile_definitions(ju_infer_running PUBLIC ASMJIT_STATIC PRIVATE CAN_STEP=${can_step})
target_link_libraries(ju_infer_running PUBLIC jitunwind::infer ju_cmocka "${JU_asmjit_LIBRARY}")
ju_add_test(infer_shapes ACCEL SOURCES shapes_${cpu}.cpp LIBRARIES ju_infer_running)
ju_add_test(infer_generators ACCEL SOURCES generators_test.cpp
    LIBRARIES ju_infer_running "${JU_pcre2-8_LIBRARY}" "${JU_tcc_LIBRARY}")
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
    target_compile_definitions(infer_generators PRIVATE GENERATES_X86)
endif()
