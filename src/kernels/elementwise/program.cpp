#include "kernels/elementwise/program.hpp"

#include <algorithm>

namespace dodiff::kernels {

bool Program::may_overwrite(std::size_t output, std::size_t input) const {
  const std::size_t value = outputs[output].value;
  if (value < inputs.size() || is_sum(outputs[output]) || outputs[output].walk != inputs[input].walk ||
      size_of(dtype(value)) != size_of(inputs[input].dtype)) {
    return false;
  }
  const auto reads = [&](const Instruction& instruction) {
    return std::ranges::count(instruction.operands, input) > 0;
  };
  const auto later = instructions.begin() + static_cast<std::ptrdiff_t>(value - inputs.size() + 1);
  return std::none_of(later, instructions.end(), reads);
}

}  // namespace dodiff::kernels
