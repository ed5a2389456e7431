// Ordinary compiled code to take samples in: containers, regular expressions, and the C library.
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <regex>
#include <string>
#include <vector>

namespace {

int compare_numbers(const void *left, const void *right) {
    return *static_cast<const int *>(left) - *static_cast<const int *>(right);
}

} // namespace

extern "C" size_t run_workload(unsigned seed) {
    std::vector<int> numbers;
    std::map<std::string, int> counts;
    for (int i = 0; i < 60; i++) {
        seed = seed * 1103515245 + 12345;
        numbers.push_back(static_cast<int>(seed >> 16));
        char text[48];
        (void)snprintf(text, sizeof text, "key%u=%.3f", seed % 97, seed / 7.0);
        counts[text] += static_cast<int>(strtod(text + 6, nullptr));
    }
    std::vector<int> copy = numbers;
    qsort(copy.data(), copy.size(), sizeof(int), compare_numbers);
    std::stable_sort(numbers.begin(), numbers.end());
    const std::regex pattern("key([0-4]+|9)=(\\d+)\\.[0-9]*");
    return static_cast<size_t>(std::count_if(counts.begin(), counts.end(), [&](const auto &entry) {
        return std::regex_match(entry.first, pattern);
    }));
}
