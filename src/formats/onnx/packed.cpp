#include "formats/onnx/packed.hpp"

#include <algorithm>

#include "base/sizes.hpp"
#include "dodiff/ops/bitwise.hpp"
#include "dodiff/ops/shape.hpp"
#include "graph/builder.hpp"
#include "graph/folding.hpp"
#include "graph/traversal.hpp"

namespace dodiff::onnx {

Variable unpacked(const Variable& bytes, std::int64_t bits, std::int64_t count) {
  Variables fields;
  for (std::int64_t above = 8 - bits; above >= 0; above -= bits) {
    fields.push_back(right_shift(left_shift(bytes, above), 8 - bits));
  }
  Sizes sizes = bytes.shape().sizes();
  sizes.back() *= 8 / bits;
  return slice(reshape(stack(fields, -1), sizes), 0, count, -1);
}

Variable settled(const Variable& x) {
  GraphData& graph = Access::graph_of(x);
  std::unordered_map<Id, Tensor> values;
  const auto value_of = [&](Id id) {
    return values.contains(id) ? values[id] : known_value(graph.variables[id].facts);
  };
  const Ids wanted{x.id()};
  for (const Id id : nodes_needed(graph, wanted)) {
    const NodeData& node = graph.nodes[id];
    // Only these ops are folded, so that a small file cannot ask for much memory.
    if (!node.op->view && !node.op->loop && !node.is(builtin::concatenate)) return x;
    std::vector<Tensor> inputs(node.inputs.size());
    std::ranges::transform(node.inputs, inputs.begin(), value_of);
    std::size_t given = 0;
    for (const Tensor& input : inputs) given += input.defined() ? input.byte_count() : 0;
    const TensorType& type = graph.type(node.first_output);
    if (!type.shape.is_static() || nominal_bytes(type) > given) return x;
    const std::vector<Tensor> results = run_early(graph, id, inputs);
    if (results.size() != 1) return x;
    values[node.first_output] = results.front();
  }
  return values.empty() ? x : add_constant(graph.innermost(), values.at(x.id()));
}

Value stored_value(const StoredTensor& tensor, const Variable& stored) {
  if (!tensor.nibbles) return stored;
  Value value = reshape(unpacked(stored, 4, product(*tensor.nibbles)), *tensor.nibbles);
  value.packed = stored;
  return value;
}

}  // namespace dodiff::onnx
