#include "kernels/common/lookahead.hpp"

#include <set>

#include "support/catch.hpp"

namespace dodiff::testing {

TEST_CASE("a lookahead gives each cache line of a matrix once, in runs of any length") {
  alignas(kAlignment) static constexpr std::array<std::byte, 64 << 10> kMemory{};
  constexpr std::int64_t kStride = 1024;
  for (const std::int64_t rows : {1, 3, 50}) {
    for (const std::int64_t bytes : {4, 192, 900}) {
      const std::byte* const first = &kMemory[40];
      std::multiset<std::uintptr_t> expected;
      for (std::int64_t row = 0; row < rows; ++row) {
        const auto start = reinterpret_cast<std::uintptr_t>(first + (row * kStride));
        for (auto line = start / kAlignment; line <= (start + bytes - 1) / kAlignment; ++line) expected.insert(line);
      }
      kernels::Lookahead lookahead;
      lookahead.add(first, bytes, rows, kStride);
      std::multiset<std::uintptr_t> given;
      for (auto run = lookahead.take(7); run.count > 0; run = lookahead.take(7)) {
        for (std::int64_t i = 0; i < run.count; ++i) given.insert((run.first + (i * run.step)) / kAlignment);
      }
      CHECK(given == expected);
    }
  }
}

}  // namespace dodiff::testing
