foreach(name eh_frame eh_frame_hdr expression lsda mono_eh_frame api)
    ju_add_fuzz_target(${name} SOURCES ${name}.c)
endforeach()
ju_add_fuzz_target(orc_object SOURCES orc_object.c "${PROJECT_SOURCE_DIR}/adapters/orc/object.c")
