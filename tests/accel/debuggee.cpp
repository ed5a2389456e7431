/* gdb_test.sh steps over a throw in this. It finds lines by their comments. */
#include <cstdio>

namespace {

struct Guard {
    ~Guard() {
        puts("destroyed");
    }
};

void thrower() {
    Guard guard;
    throw 1;
}

} // namespace

int main() {
    int attempt = 0;
    for (; attempt < 2; attempt++) {
        try {
            thrower(); /* the call */
        } catch (int) {
            puts("caught");
        }
    }
    return 0;
}
