ju_core_sources(clause_index.c detail.c dump.c lookup.c record.c shape.c table_read.c table_write.c view.c)
