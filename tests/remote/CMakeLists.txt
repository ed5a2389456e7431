ju_add_test(remote INTERNAL SOURCES remote_test.c)
ju_add_test(remote_code_ranges INTERNAL SOURCES code_ranges_test.c)
ju_add_test(remote_released SOURCES released_test.c)

# qemu-user has no ptrace, and ThreadSanitizer allows a forked child no threads.
if(NOT CMAKE_CROSSCOMPILING_EMULATOR MATCHES "qemu" AND NOT JU_SANITIZE MATCHES "thread")
    ju_add_test(remote_process SOURCES process_test.c)
endif()
