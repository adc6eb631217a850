#pragma once

#include "graph/graph_data.hpp"
#include "kernels/common/rectifier.hpp"

// Some ops of plans apply a relu or a relu6 themselves. They have the integer attribute "rectifier".
namespace dodiff::compiler {

inline kernels::Rectifier rectifier_of(const OpContext& op) {
  return static_cast<kernels::Rectifier>(op.attribute<std::int64_t>("rectifier"));
}

// The rectifier that a node is, or with `backward` whose backward op it is. The node may be null.
inline kernels::Rectifier as_rectifier(const NodeData* node, bool backward = false) {
  if (node != nullptr && node->is(backward ? builtin::relu_bp : builtin::relu)) return kernels::Rectifier::relu;
  const bool is_relu6 = node != nullptr && node->is(backward ? builtin::relu6_bp : builtin::relu6) &&
                        node->context().attribute<double>("cutoff") == 0;
  return is_relu6 ? kernels::Rectifier::relu6 : kernels::Rectifier::none;
}

}  // namespace dodiff::compiler
