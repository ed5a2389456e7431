configure_file(programs.py "${JU_BENCH_DIR}/bench_programs.py" COPYONLY)
