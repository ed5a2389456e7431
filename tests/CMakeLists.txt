set(JU_IF_PERF_RECORDS "${CMAKE_CURRENT_SOURCE_DIR}/support/if_perf_records.sh")

file(GLOB folders CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" */CMakeLists.txt)
list(TRANSFORM folders REPLACE "/CMakeLists.txt" "")
list(REMOVE_ITEM folders support)
foreach(folder IN LISTS folders)
    add_subdirectory(${folder})
endforeach()
