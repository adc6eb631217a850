#include "bandwidth.hpp"

#include <algorithm>
#include <chrono>
#include <dodiff/tensor.hpp>

namespace dodiff::tools {

// One word of each cache line is enough to fetch it. Processors differ in the number of streams that suits them.
double read_bandwidth() {
  constexpr std::int64_t kWords = std::int64_t{1} << 26;
  constexpr std::int64_t kPart = std::int64_t{1} << 20;
  constexpr std::int64_t kLine = 8;
  const Tensor memory = Tensor::full(int64, {kWords}, 1);
  const std::int64_t* const words = memory.data<std::int64_t>();
  double best = 0;
  for (int round = 0; round < 20; ++round) {
    const std::int64_t length = kPart >> (round % 4);
    const auto start = std::chrono::steady_clock::now();
    std::int64_t lines = 0;
#pragma omp parallel for reduction(+ : lines)
    for (std::int64_t part = 0; part < kWords; part += kPart) {
      for (std::int64_t i = part; i < part + length; i += kLine) {
        for (std::int64_t stream = 0; stream < kPart; stream += length) lines += words[i + stream];
      }
    }
    const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
    best = std::max(best, static_cast<double>(lines * kLine * 8) / time.count());
  }
  return best;
}

}  // namespace dodiff::tools
