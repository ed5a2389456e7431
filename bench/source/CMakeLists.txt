find_library(JU_LIBDW dw)
if(JU_LIBDW)
    ju_add_bench_worker(source SOURCES source.c LIBRARIES "${JU_LIBDW}" ${CMAKE_DL_LIBS})
endif()
