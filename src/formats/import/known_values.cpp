#include "formats/import/known_values.hpp"

#include <algorithm>

#include "dodiff/error.hpp"
#include "graph/builder.hpp"
#include "graph/inference.hpp"
#include "interpreter/interpreter.hpp"

namespace dodiff {
namespace {

// Importing is not the time for heavy work.
constexpr std::int64_t kMostElements = 1 << 16;

Tensor stated_value(const Facts& facts) {
  if (facts.value || !facts.contents || !Shape(*facts.contents).is_static()) return facts.value;
  return Tensor(facts.type.shape.sizes(), Shape(*facts.contents).sizes()).astype(facts.type.dtype);
}

bool has_at_most(const Shape& shape, std::int64_t count) {
  if (!shape.is_static()) return true;
  double elements = 1;
  for (const std::int64_t size : shape.sizes()) elements *= static_cast<double>(size);
  return elements <= static_cast<double>(count);
}

// A loop may never end.
bool is_cheap(const GraphData& graph, const NodeData& node) {
  return !node.has_subgraph() && has_at_most(graph.type(node.first_output).shape, kMostElements);
}

}  // namespace

void KnownValues::evaluate(GraphData& graph, Id node, Values& values) {
  const NodeData& data = graph.nodes[node];
  std::vector<Facts> inputs;
  inputs.reserve(data.inputs.size());
  std::vector<const Facts*> operands;
  for (const Id input : data.inputs) operands.push_back(&inputs.emplace_back(facts_of(values[input])));
  Interpreter::Values results(data.output_count);
  try {
    results = Interpreter({.threads = 1}).run_node(graph, node, operands);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it is an error only if the node ever runs
  }
  for (const Id output : data.outputs()) values[output] = results[output - data.first_output].value;
}

Tensor KnownValues::operator()(const Variable& variable) {
  GraphData& graph = Access::graph_of(variable);
  Values& values = values_[graph.shared_from_this()];
  for (Ids pending{variable.id()}; !pending.empty();) {
    const Id id = pending.back();
    const NodeData* node = graph.producer(id);
    if (values.contains(id)) {
      pending.pop_back();
    } else if (Tensor value = stated_value(graph.variables[id].facts);
               value || node == nullptr || !is_cheap(graph, *node)) {
      values[id] = std::move(value);
    } else {
      const auto open = std::ranges::find_if(node->inputs, [&](Id input) {
        const auto found = values.find(input);
        return found == values.end() || !found->second;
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
  return value ? add_constant(Access::graph_of(variable).innermost(), value) : variable;
}

std::optional<Dims> contents_of(const Variable& variable) {
  const std::optional<Dims>& contents = Access::data(variable).facts.contents;
  return contents && std::ranges::none_of(*contents, &Dim::is_unknown) ? contents : std::nullopt;
}

}  // namespace dodiff
