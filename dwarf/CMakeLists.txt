ju_core_sources(eh_frame.c eh_frame_hdr.c expression.c instruction.c pointer.c rows.c)
