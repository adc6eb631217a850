#include "kernels/common/instruction_set.hpp"

#include <algorithm>
#include <iostream>

#include "support/catch.hpp"

namespace dodiff::testing {

TEST_CASE("the best instruction set is in use, and those that cannot be tested here are reported", "[kernels]") {
  const std::vector<std::string> available = kernels::instruction_sets();
  REQUIRE_FALSE(available.empty());
  CHECK(kernels::current_instruction_set() == available.front());
#ifdef __aarch64__
  // On Linux, without_aes.cpp makes this a processor that lacks AES.
  CHECK(available == std::vector<std::string>{"NEON"});
#elif defined(__x86_64__)
  CHECK(available.back() == "SCALAR");
  for (const std::string name : {"AVX3", "AVX2"}) {
    if (std::ranges::count(available, name) == 0) {
      std::cout << "skipped: this processor lacks the instruction set " << name << '\n';
    }
  }
#else
  CHECK(available.back() == "SCALAR");
#endif
}

}  // namespace dodiff::testing
