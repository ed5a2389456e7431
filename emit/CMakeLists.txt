ju_core_sources(builder.c describe.c encoder.c finish.c fragment.c frame.c prologue.c rules.c)
