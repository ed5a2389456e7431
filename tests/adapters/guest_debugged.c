/* Becomes IR with debug info, for orc_gdb_test.sh. */
int entry(int width);

static int area(int width, int height) {
    int product = width * height;
    return product; /* the breakpoint */
}

int entry(int width) {
    return area(width, 7) + 1;
}
