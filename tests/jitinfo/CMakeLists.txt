add_library(ju_test_churn STATIC churn.c)
target_include_directories(ju_test_churn PRIVATE "${PROJECT_SOURCE_DIR}/include")

ju_add_test(jitinfo_table SOURCES table_test.c structure.c INTERNAL)
ju_add_test(jitinfo_clauses SOURCES clauses_test.c)
ju_add_test(jitinfo_history SOURCES history_test.c)
ju_add_test(jitinfo_readers SOURCES readers_test.c LIBRARIES ju_test_churn)
ju_add_test(jitinfo_source SOURCES source_test.c)

# The model does not depend on the build, so one build checks it.
if(JU_NATIVE AND CMAKE_C_COMPILER_ID STREQUAL GNU)
    ju_add_command_test(jitinfo_model COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/model_test.sh" NEEDS spin)
endif()
