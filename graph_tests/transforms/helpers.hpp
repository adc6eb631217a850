#pragma once

#include <algorithm>
#include <string_view>
#include <vector>

#include "dodiff/control_flow.hpp"
#include "dodiff/eval.hpp"
#include "dodiff/grad.hpp"
#include "dodiff/op.hpp"
#include "dodiff/ops/activations.hpp"
#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/creation.hpp"
#include "dodiff/ops/indexing.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/math.hpp"
#include "dodiff/ops/matmul.hpp"
#include "dodiff/ops/normalization.hpp"
#include "dodiff/ops/random.hpp"
#include "dodiff/ops/reductions.hpp"
#include "dodiff/ops/shape.hpp"
#include "support/close.hpp"
#include "support/tensors.hpp"

namespace dodiff::testing {

// A parameter with values of its own.
inline Variable drawn(const Graph& graph, const Sizes& shape) {
  return graph.parameter("", drawn(shape, graph.parameters().size() + 100));
}

inline std::int64_t count_of(const Graph& graph, std::string_view op) {
  return std::ranges::count_if(graph.nodes(), [op](const Node& node) { return node.op().name == op; });
}

// What vmap must give, for inputs whose first axis holds `count` samples.
inline Variables sample_by_sample(const GraphFunction& function, const Variables& inputs, std::int64_t count) {
  std::vector<Variables> columns;
  for (std::int64_t index = 0; index < count; ++index) {
    Variables sample;
    for (const Variable& input : inputs) sample.push_back(select(input, 0, index));
    const Variables results = function(sample);
    columns.resize(results.size());
    for (std::size_t i = 0; i < results.size(); ++i) columns[i].push_back(results[i]);
  }
  Variables stacked;
  for (const Variables& column : columns) stacked.push_back(stack(column));
  return stacked;
}

}  // namespace dodiff::testing
