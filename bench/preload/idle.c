/* A program that does nothing. It is linked once as C and once as C++. */
int main(void) {
    return 0;
}
