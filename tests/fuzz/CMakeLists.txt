foreach(name eh_frame eh_frame_hdr expression lsda mono_eh_frame api)
    ju_add_fuzz_target(${name} SOURCES ${name}.c)
endforeach()
