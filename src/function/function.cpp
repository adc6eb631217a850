#include <algorithm>
#include <unordered_set>

#include "function/implementation.hpp"
#include "graph/literals.hpp"

namespace dodiff {

namespace {

void note_compiled_outputs(GraphData& graph, const Variables& outputs) {
  if (graph.outputs_were_set) return;
  Ids all = graph.outputs;
  std::unordered_set<Id> listed(all.begin(), all.end());
  for (const Variable& output : outputs) {
    if (listed.insert(output.id()).second) all.push_back(output.id());
  }
  graph.outputs = std::move(all);
}

bool updates_to_literal(const Update& update) { return update.value.is_literal(); }

// A literal output becomes a floating-point scalar, and a literal update fills its target.
Function compile_with_literals(const Variables& inputs, const Variables& outputs, Updates updates,
                               const CompileOptions& options) {
  Variables others = inputs;
  for (const Update& update : updates) others.push_back(update.target);
  GraphData& graph = graph_among(outputs, others);
  Transaction transaction(graph);
  for (Update& update : updates) {
    if (updates_to_literal(update)) update.value = filled_like(update.value, update.target);
  }
  Function function = compile(inputs, with_constants(graph, outputs, others), updates, options);
  transaction.commit();
  return function;
}

}  // namespace

const Tensor& Results::operator[](std::size_t index) const& {
  if (index >= size()) fail("there are {} results, so no result {}", size(), index);
  return (*tensors_)[index];
}

void Results::require_size(std::size_t count) const {
  if (size() != count) fail("the function has {} outputs, but they are bound to {} names", size(), count);
}

Function::Function(std::shared_ptr<Implementation> implementation) : implementation_(std::move(implementation)) {}

Function::Implementation& Function::implementation() const {
  if (!defined()) fail("a Function is used that was never given a value; assign it the result of compile");
  return *implementation_;
}

FunctionSignature Function::signature() const { return implementation().signature(); }

Results Function::call_with_numbers(std::span<const std::variant<Tensor, Scalar>> inputs) const {
  return Results(implementation().call_with_numbers(inputs));
}

Results Function::operator()(std::span<const Tensor> inputs) const {
  return Results(implementation().call(inputs, nullptr));
}

void Function::run_into(std::span<const Tensor> inputs, std::span<const Tensor> outputs) const {
  implementation().call(inputs, &outputs);
}

Function compile(const Variables& inputs, const Variables& outputs, const Updates& updates,
                 const CompileOptions& options) {
  if (has_literals(outputs) || std::ranges::any_of(updates, updates_to_literal)) {
    return compile_with_literals(inputs, outputs, updates, options);
  }
  std::shared_ptr<Function::Implementation> implementation;
  try {
    compiler::Snapshot snapshot = compiler::take_snapshot(inputs, outputs, updates);
    const bool updates_parameter = std::ranges::any_of(
        updates, [](const Update& update) { return update.target.kind() == VariableKind::parameter; });
    GraphData& graph = Access::graph_of(outputs.empty() ? updates.front().target : outputs.front());
    implementation = std::make_shared<Function::Implementation>(std::move(snapshot), options, updates_parameter,
                                                                FreezeLog::of(graph));
  } catch (const Error&) {
    rethrow_within("compile");
  }
  if (!outputs.empty()) note_compiled_outputs(Access::graph_of(outputs.front()), outputs);
  return Function(std::move(implementation));
}

}  // namespace dodiff
