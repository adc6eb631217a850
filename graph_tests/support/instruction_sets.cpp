#include "support/instruction_sets.hpp"

#include "kernels/common/instruction_set.hpp"
#include "support/catch.hpp"

namespace dodiff::testing {

void for_each_instruction_set(const std::function<void()>& test) {
  const std::string before = kernels::current_instruction_set();
  try {
    for (const std::string& name : kernels::instruction_sets()) {
      INFO("instruction set " << name);
      kernels::use_instruction_set(name);
      test();
    }
  } catch (...) {
    kernels::use_instruction_set(before);
    throw;
  }
  kernels::use_instruction_set(before);
}

}  // namespace dodiff::testing
