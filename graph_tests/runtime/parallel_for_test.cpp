#include <algorithm>
#include <stdexcept>
#include <vector>

#include "dodiff/parallel.hpp"
#include "support/catch.hpp"

namespace dodiff {
namespace {

TEST_CASE("parallel_for runs each index once, and throws the first failure") {
  for (const int threads : {0, 1, 3}) {
    for (const std::int64_t count : {0, 1, 1000}) {
      std::vector<int> calls(count);
      parallel_for(count, [&](std::int64_t index) { ++calls[index]; }, threads);
      CHECK(std::ranges::count(calls, 1) == count);
    }
    const auto fail_late = [](std::int64_t index) {
      if (index >= 40) throw std::runtime_error(std::to_string(index));
    };
    CHECK_THROWS_WITH(parallel_for(100, fail_late, threads), "40");
  }
  CHECK_THROWS(parallel_for(1, [](std::int64_t) {}, -1));
}

}  // namespace
}  // namespace dodiff
