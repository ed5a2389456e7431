# ju_add_fuzz_target(<name> SOURCES <file>... [LIBRARIES <library>...])
# The program fuzz_<name>, from a LLVMFuzzerTestOneInput and the static core. Its seeds and
# regression inputs are the files in tests/fuzz/inputs/<name>/.
# With JU_FUZZ it is a libFuzzer program, which the targets `fuzz` and `fuzz-<name>` run for
# JU_FUZZ_SECONDS. Otherwise it only replays those inputs, as a test.
set(JU_FUZZ_SECONDS 5 CACHE STRING "How long the target `fuzz` runs each fuzzer")
if(JU_FUZZ)
    add_custom_target(fuzz)
endif()

function(ju_add_fuzz_target name)
    cmake_parse_arguments(PARSE_ARGV 1 ARG "" "" "SOURCES;LIBRARIES")
    set(program fuzz_${name})
    set(inputs "${PROJECT_SOURCE_DIR}/tests/fuzz/inputs/${name}")
    add_executable(${program} ${ARG_SOURCES})
    target_link_libraries(${program} PRIVATE ${ARG_LIBRARIES} jitunwind::static)
    if(JU_FUZZ)
        set(corpus "${PROJECT_BINARY_DIR}/corpus/${name}")
        file(MAKE_DIRECTORY "${corpus}")
        target_link_options(${program} PRIVATE -fsanitize=fuzzer)
        add_custom_target(fuzz-${name} VERBATIM
            COMMAND ${program} -max_total_time=${JU_FUZZ_SECONDS} -timeout=20 -verbosity=0
                -print_final_stats=1 "-artifact_prefix=${corpus}-" "${corpus}" "${inputs}")
        add_dependencies(fuzz fuzz-${name})
    else()
        file(GLOB files CONFIGURE_DEPENDS "${inputs}/*")
        target_sources(${program} PRIVATE "${PROJECT_SOURCE_DIR}/tests/fuzz/replay.c")
        ju_add_command_test(${program} COMMAND ${program} ${files} LABELS fuzz)
    endif()
endfunction()
