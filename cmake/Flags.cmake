# Compiler and linker flags for everything in this project. None of them reaches its users.
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_EXTENSIONS OFF)

include_directories("${PROJECT_SOURCE_DIR}")
add_compile_definitions(_GNU_SOURCE)
add_compile_options(
    -fasynchronous-unwind-tables
    -Wall -Wextra -Wshadow -Wundef -Wformat=2 -Wvla -Wpointer-arith -Wimplicit-fallthrough
    -Wno-psabi # notes that gcc 11 changed how i386 aligns 64-bit atomics
    "$<$<COMPILE_LANGUAGE:C>:-Wstrict-prototypes;-Wmissing-prototypes>"
    "$<$<BOOL:${JU_WERROR}>:-Werror>")

# One object without these marks would switch the protection off for the whole process. The
# compiler is asked, since CMAKE_SYSTEM_PROCESSOR is the host's when only CC names another CPU.
include(CheckCCompilerFlag)
check_c_compiler_flag(-fcf-protection JU_HAS_CF_PROTECTION)
check_c_compiler_flag("-Werror -mbranch-protection=standard" JU_HAS_BRANCH_PROTECTION)
if(JU_HAS_CF_PROTECTION)
    add_compile_options(-fcf-protection)
elseif(JU_HAS_BRANCH_PROTECTION)
    add_compile_options(-mbranch-protection=standard)
endif()

if(JU_SANITIZE)
    add_compile_options(-fsanitize=${JU_SANITIZE} -fno-sanitize-recover=all)
    add_link_options(-fsanitize=${JU_SANITIZE})
endif()
if(JU_FUZZ)
    add_compile_options(-fsanitize=fuzzer-no-link)
    add_link_options(-fsanitize=fuzzer-no-link)
endif()

# True where programs run directly and uninstrumented, as debuggers and timings need.
if(CMAKE_CROSSCOMPILING OR JU_SANITIZE)
    set(JU_NATIVE OFF)
else()
    set(JU_NATIVE ON)
endif()
