// Prints the median seconds of one re-ranking through the C++ wrapper, and through the C call.
// Usage: wrapper QUERY GALLERY_IMAGE...
#include <algorithm>
#include <chrono>
#include <cstdio>

#include "hz_rerank.hpp"

int main(int argc, char** argv) {
  const hz::Handle handle("threads = 1");
  const hz::Features query = handle.extract(argv[1]);
  const std::vector<hz::Features> gallery = handle.extract_all(std::vector<std::string>(argv + 2, argv + argc));
  const hz::Entries asked{query}, among(gallery);
  std::vector<hz_result> results(gallery.size());
  std::vector<double> seconds[2];
  for (int turn = 0; turn < 402; turn++) {
    const auto start = std::chrono::steady_clock::now();
    if (turn % 2 == 0) {
      handle.rerank({query}, gallery);
    } else {
      hz::check(hz_rerank(handle.get(), asked.get(), 1, among.get(), among.count(), among.count(), results.data()));
    }
    seconds[turn % 2].push_back(std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  for (std::vector<double>& side : seconds) {
    std::sort(side.begin(), side.end());
    std::printf("%g\n", side[side.size() / 2]);
  }
}
