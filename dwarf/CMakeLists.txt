ju_core_sources(borrowed.c dump.c eh_frame.c eh_frame_hdr.c expression.c instruction.c lsda.c
    mono_eh_frame.c pointer.c rows.c)
