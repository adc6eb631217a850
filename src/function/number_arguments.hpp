#pragma once

#include <span>
#include <variant>
#include <vector>

#include "graph/graph_data.hpp"

namespace dodiff::compiler {

// The tensors for a call whose arguments include plain numbers. It keeps the numbers' tensors for the next call.
class NumberArguments {
 public:
  // One tensor for each argument, which stay valid until release(). `function` has an input for each.
  std::span<const Tensor> tensors(const SubgraphData& function,
                                  std::span<const std::variant<Tensor, Scalar>> arguments);
  // Lets go of the caller's tensors.
  void release() { all_.clear(); }

 private:
  std::vector<Tensor> numbers_;
  std::vector<Tensor> all_;
};

}  // namespace dodiff::compiler
