add_library(ju_suspend_target STATIC suspend_target.c)
target_link_libraries(ju_suspend_target PUBLIC ju_throw_harness)

ju_add_test(unwind_suspend SOURCES suspend_test.c INTERNAL
    LIBRARIES ju_suspend_target ju_throw_harness)
foreach(name suspend_stress snapshot)
    ju_add_test(unwind_${name} SOURCES ${name}_test.c LIBRARIES ju_suspend_target)
endforeach()
