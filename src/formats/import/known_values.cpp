#include "formats/import/known_values.hpp"

#include <algorithm>

#include "graph/builder.hpp"
#include "graph/folding.hpp"
#include "graph/inference.hpp"

namespace dodiff {
namespace {

// Importing is not the time for heavy work.
constexpr std::int64_t kMostElements = 1 << 16;

bool has_at_most(const Shape& shape, std::int64_t count) {
  if (!shape.is_static()) return true;
  double elements = 1;
  for (const std::int64_t size : shape.sizes()) elements *= static_cast<double>(size);
  return elements <= static_cast<double>(count);
}

}  // namespace

// The sizes of a result may follow only from the inputs' values.
bool KnownValues::can_afford(const GraphData& graph, const NodeData& node, const std::vector<Tensor>& inputs) {
  std::vector<Facts> facts;
  facts.reserve(inputs.size());
  std::vector<const Facts*> operands;
  operands.reserve(inputs.size());
  for (const Tensor& input : inputs) operands.push_back(&facts.emplace_back(facts_of(input)));
  try {
    return std::ranges::all_of(infer_node(graph, node, operands), [&](const Facts& result) {
      const Shape& shape = result.type.shape;
      return has_at_most(shape, kMaxContents) || (has_at_most(shape, kMostElements) && budget_.try_take(result.type));
    });
  } catch (const Error&) {
    return false;
  }
}

void KnownValues::evaluate(GraphData& graph, Id node, Values& values) {
  const NodeData& data = graph.nodes[node];
  std::vector<Tensor> inputs;
  for (const Id input : data.inputs) inputs.push_back(values[input]);
  std::vector<Tensor> results;
  if (can_afford(graph, data, inputs)) results = run_early(graph, node, inputs);
  results.resize(data.output_count);
  for (const Id output : data.outputs()) values[output] = results[output - data.first_output];
}

Tensor KnownValues::operator()(const Variable& variable) {
  GraphData& graph = Access::graph_of(variable);
  Values& values = values_[graph.shared_from_this()];
  for (Ids pending{variable.id()}; !pending.empty();) {
    const Id id = pending.back();
    const NodeData* node = graph.producer(id);
    if (values.contains(id)) {
      pending.pop_back();
    } else if (Tensor value = known_value(graph.variables[id].facts);
               value.defined() || node == nullptr ||
               !has_at_most(graph.type(node->first_output).shape, kMostElements)) {
      values[id] = std::move(value);
    } else {
      const auto* const open = std::ranges::find_if(node->inputs, [&](Id input) {
        const auto found = values.find(input);
        return found == values.end() || !found->second.defined();
      });
      if (open == node->inputs.end()) {
        evaluate(graph, graph.variables[id].node, values);
      } else if (values.contains(*open)) {
        values[id] = {};
      } else {
        pending.push_back(*open);
      }
    }
  }
  return values[variable.id()];
}

Variable KnownValues::folded(const Variable& variable) {
  if (variable.kind() != VariableKind::result || is_floating(variable.dtype()) ||
      !has_at_most(variable.shape(), kMaxContents)) {
    return variable;
  }
  const Tensor value = (*this)(variable);
  return value.defined() ? add_constant(Access::graph_of(variable).innermost(), value) : variable;
}

std::optional<Dims> contents_of(const Variable& variable) {
  const std::optional<Dims>& contents = Access::data(variable).facts.contents;
  return contents && std::ranges::none_of(*contents, &Dim::is_unknown) ? contents : std::nullopt;
}

}  // namespace dodiff
