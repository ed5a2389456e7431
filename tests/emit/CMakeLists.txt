ju_add_test(emit_bytes SOURCES bytes_test.c LIBRARIES ju_test_samples)
ju_add_test(emit_errors SOURCES errors_test.c LIBRARIES ju_test_samples)
ju_add_test(emit_property SOURCES property_test.c random_rules.c LIBRARIES ju_test_samples INTERNAL)
ju_add_test(emit_readelf SOURCES readelf_test.c random_rules.c LIBRARIES ju_test_samples elf
    INTERNAL NATIVE_ONLY)
