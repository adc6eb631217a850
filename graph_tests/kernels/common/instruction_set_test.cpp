#include "kernels/common/instruction_set.hpp"

#include <algorithm>
#include <iostream>

#include "support/catch.hpp"

namespace dodiff::testing {

TEST_CASE("the best instruction set is in use, and those that cannot be tested here are reported", "[kernels]") {
  const std::vector<std::string> available = kernels::instruction_sets();
  CHECK(kernels::current_instruction_set() == available.front());
  CHECK(available.back() == "SCALAR");
#ifdef __x86_64__
  const std::vector<std::string> built{"AVX3", "AVX2"};
#elif defined(__aarch64__)
  const std::vector<std::string> built{"NEON"};
#else
  const std::vector<std::string> built;
#endif
  for (const std::string& name : built) {
    if (std::ranges::count(available, name) == 0) {
      std::cout << "skipped: this processor lacks the instruction set " << name << '\n';
    }
  }
}

}  // namespace dodiff::testing
