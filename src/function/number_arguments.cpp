#include "function/number_arguments.hpp"

#include "graph/numbers.hpp"

namespace dodiff::compiler {

std::span<const Tensor> NumberArguments::tensors(const SubgraphData& function,
                                                 std::span<const std::variant<Tensor, Scalar>> arguments) {
  numbers_.resize(arguments.size());
  all_.resize(arguments.size());
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    if (const auto* number = std::get_if<Scalar>(&arguments[i])) {
      const Id input = function.inputs[i];
      store_number(*number, function.graph->variables[input].name, function.graph->type(input), numbers_[i]);
      all_[i] = numbers_[i];
    } else {
      all_[i] = std::get<Tensor>(arguments[i]);
    }
  }
  return all_;
}

}  // namespace dodiff::compiler
