#include "interpreter/watch.hpp"

#include <algorithm>
#include <cmath>

#include "base/elements.hpp"
#include "base/message.hpp"
#include "base/sizes.hpp"

namespace dodiff {
namespace {

constexpr std::int64_t kAllFinite = -1;

std::int64_t first_not_finite(const Tensor& tensor) {
  if (!is_floating(tensor.dtype())) return kAllFinite;
  const Tensor wide = is_half(tensor.dtype()) ? tensor.cast(float32) : tensor;
  return with_real(wide.dtype(), [&]<class T>(T) -> std::int64_t {
    const std::span<T> values = wide.values<T>();
    const auto found = std::ranges::find_if(values, [](T value) { return !std::isfinite(value); });
    return found == values.end() ? kAllFinite : found - values.begin();
  });
}

Sizes position_of(std::int64_t element, const Sizes& sizes) {
  Sizes position(sizes.size());
  for (std::size_t axis = sizes.size(); axis-- > 0; element /= sizes[axis]) position[axis] = element % sizes[axis];
  return position;
}

// The element at a position of a shape to which the tensor broadcasts.
double element_at(const Tensor& tensor, const Sizes& position) {
  const Sizes strides = broadcast_strides(tensor.shape(), row_major_strides(tensor.shape()), position.size());
  std::int64_t element = 0;
  for (std::size_t axis = 0; axis < position.size(); ++axis) element += position[axis] * strides[axis];
  return tensor.reshaped({tensor.element_count()}).rows(element, element + 1).item<double>();
}

[[noreturn]] void report(const GraphData& graph, const NodeData& node, std::span<const Facts* const> inputs,
                         const Tensor& result, std::int64_t element) {
  const Sizes position = position_of(element, result.shape());
  std::string text = message("{} gave {}", describe_node(graph, node), element_at(result, position));
  if (!position.empty()) text += message(" at {}", position);
  if (node.origin != kNoId && graph.nodes[node.origin].op != nullptr) {
    text += message(", in the derivative of {}", describe_node(graph, graph.nodes[node.origin]));
  }
  if (node.location.file != nullptr) text += message(" ({}:{})", node.location.file, node.location.line);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const Tensor& input = inputs[i]->value;
    text += message("\n  input \"{}\"", graph.variables[node.inputs[i]].name);
    if (node.op->has(Trait::elementwise) && !position.empty())
      text += message(", {} there", element_at(input, position));
    text += message(": {}", input);
  }
  throw Error(text);
}

}  // namespace

void watch(const EvalOptions& options, GraphData& graph, Id node, std::span<const Facts* const> inputs,
           std::span<const Facts> outputs) {
  if (options.listener) {
    std::vector<Tensor> given;
    std::vector<Tensor> made;
    for (const Facts* input : inputs) given.push_back(input->value);
    for (const Facts& output : outputs) made.push_back(output.value);
    options.listener(Access::node(graph, node), given, made);
  }
  if (!options.check_finite) return;
  for (const Facts& output : outputs) {
    if (const std::int64_t element = first_not_finite(output.value); element != kAllFinite) {
      report(graph, graph.nodes[node], inputs, output.value, element);
    }
  }
}

}  // namespace dodiff
