# JU_DEPS: the folder that scripts/fetch-deps.sh fills. Only tests and benchmarks read it.
if(DEFINED ENV{JU_DEPS})
    set(ju_default_deps "$ENV{JU_DEPS}")
else()
    get_filename_component(ju_default_deps "${CMAKE_CURRENT_LIST_DIR}/../.deps" ABSOLUTE)
endif()
set(JU_DEPS "${ju_default_deps}" CACHE PATH "Other unwinders and cross libraries for the tests")
