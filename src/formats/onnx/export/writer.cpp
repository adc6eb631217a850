#include "formats/onnx/export/writer.hpp"

#include <algorithm>
#include <utility>

#include "base/elements.hpp"
#include "base/message.hpp"
#include "dodiff/ops/logic.hpp"
#include "formats/file/file.hpp"
#include "formats/onnx/export/rule.hpp"
#include "graph/builder.hpp"
#include "graph/inference.hpp"
#include "graph/keyed_streams.hpp"
#include "ops/support/half_precision.hpp"

namespace dodiff::onnx_export {
namespace {

// The node again in float32, which is how ops compute with a half type.
Variables in_float32(const Export& op) {
  Variables results = add_node(op.graph(), op.op().name, ops::widened(op.inputs()), op.attributes());
  for (std::size_t i = 0; i < results.size(); ++i) results[i] = cast(results[i], op.result(i).dtype);
  return results;
}

bool computes_with_halves(const Export& op) {
  return !op.op().has(Trait::any_dtype) && &op.op() != &builtin::cast.record() &&
         std::ranges::any_of(op.inputs(), [](const Variable& input) { return is_half(input.dtype()); });
}

// Names mean nothing inside a subgraph that the runtime does not find out by itself.
TensorType without_names(TensorType type) {
  if (!type.shape.has_rank()) return type;
  Dims dims = type.shape.dims();
  std::ranges::replace_if(dims, [](Dim dim) { return !dim.is_static(); }, Dim::unknown());
  return {.dtype = type.dtype, .shape = dims};
}

}  // namespace

ValueId Writer::new_value() {
  draft_.names.emplace_back();
  return draft_.names.size() - 1;
}

void Writer::bind(Id variable, ValueId value) {
  values_[variable] = value;
  scope_.bound.push_back(variable);
}

Variable Writer::stand_in(const TensorType& type, ValueId value) {
  Variable variable = add_placeholder(Access::data(graph_), type);
  bind(variable.id(), value);
  return variable;
}

Variable Writer::add_input(const TensorType& type) {
  const ValueId value = new_value();
  scope_.graph->inputs.push_back({.value = value, .type = scope_.graph == &draft_.graph ? type : without_names(type)});
  return stand_in(type, value);
}

Variable Writer::add_stored(const Tensor& tensor, bool is_weight) {
  const ValueId value = new_value();
  draft_.stored.push_back({.value = value, .tensor = tensor, .is_weight = is_weight});
  if (is_weight) return stand_in(tensor.type(), value);
  Variable variable = add_constant(Access::data(graph_), tensor);
  bind(variable.id(), value);
  return variable;
}

ValueId Writer::constant(const Tensor& tensor) {
  if (tensor.element_count() > kMaxContents) return values_.at(add_stored(tensor, false).id());
  const auto [entry, is_new] = small_constants_.try_emplace(to_string(tensor.type()) + std::string(bytes_of(tensor)));
  if (is_new) entry->second = values_.at(add_stored(tensor, false).id());
  return entry->second;
}

Variables Writer::add_node(std::string op, const Variables& inputs, Attributes attributes, const TensorTypes& results,
                           std::vector<DraftGraph> graphs) {
  DraftNode node{.op = std::move(op), .attributes = std::move(attributes), .graphs = std::move(graphs)};
  for (const Variable& input : inputs) node.inputs.push_back(input.defined() ? value_of(input) : kNoValue);
  Variables outputs;
  for (const TensorType& type : results) outputs.push_back(stand_in(type, node.outputs.emplace_back(new_value())));
  scope_.graph->nodes.push_back(std::move(node));
  return outputs;
}

DraftGraph Writer::subgraph(std::string name, const TensorTypes& arguments, const GraphFunction& body) {
  DraftGraph inner{.name = std::move(name)};
  Scope outer = std::exchange(scope_, {.graph = &inner, .bound = {}});
  Variables inputs;
  for (const TensorType& type : arguments) inputs.push_back(add_input(type));
  // Each output must be a value of the subgraph's own.
  for (const Variable& result : body(inputs)) {
    const Variable own = add_node("Identity", {result}, {}, {result.type()}).front();
    inner.outputs.push_back({.value = value_of(own), .type = without_names(result.type())});
  }
  for (const Id variable : scope_.bound) values_.erase(variable);
  scope_ = std::move(outer);
  return inner;
}

// Arithmetic on fixed sizes is done here, and not left to the runtime.
bool Writer::bind_if_known(const Variable& variable) {
  const Facts& facts = Access::data(variable).facts;
  const Dim count = facts.type.shape.is_static() ? facts.type.shape.element_count() : Dim::unknown();
  Tensor value = facts.value;
  if (count == 0) value = Tensor::empty(facts.type.dtype, facts.type.shape.sizes());
  if (!value.defined() && !is_floating(facts.type.dtype) && count.is_static() && count.size() <= kMaxContents)
    value = known_(variable);
  if (value.defined()) bind(variable.id(), constant(value));
  return value.defined();
}

void Writer::claim_stream(const OpContext& op) {
  if (is_keyed(op.attribute<std::int64_t>("stream"))) fail("ONNX cannot draw from a random key");
  if (!streams_.insert(op.attribute<std::int64_t>("stream")).second) {
    fail("ONNX cannot repeat a draw of \"{}\", as the gradient of a loop or checkpoint does", op.op().name);
  }
}

Variables Writer::lower(const NodeData& node) {
  GraphData& graph = Access::data(graph_);
  std::vector<Attribute> attributes = attributes_of(graph, node);
  for (std::size_t i = 0; i < attributes.size(); ++i) {
    if (attributes[i].kind() != AttributeKind::variable) continue;
    const Tensor value = known_(attributes[i].as<Variable>());
    if (value.defined())
      attributes[i] = literal_attribute(node.op->attributes[i], facts_of(value)).value_or(attributes[i]);
  }
  const Variables inputs = Access::variables(graph, node.operands());
  TensorTypes results;
  for (const Id output : node.outputs()) results.push_back(graph.type(output));
  const Export op({{*node.op, attributes}, graph_, inputs}, *this, std::move(results));
  if (node.op->has(Trait::random) && !inside_draw_) claim_stream(op);
  const Rule* const rule = rule_for(node.op->name);
  if (rule == nullptr) return op.decomposed();
  return computes_with_halves(op) ? in_float32(op) : (*rule)(op);
}

// NOLINTNEXTLINE(misc-no-recursion): as deep as decompositions and subgraphs nest
void Writer::write(const NodeData& node) {
  const Variables results = lower(node);
  const bool was_inside = std::exchange(inside_draw_, inside_draw_ || node.op->has(Trait::random));
  for (const Id output : node.outputs()) bind(output, value_of(results.at(output - node.first_output)));
  inside_draw_ = was_inside;
}

// NOLINTNEXTLINE(misc-no-recursion): as deep as decompositions and subgraphs nest
ValueId Writer::value_of(const Variable& variable) {
  GraphData& graph = Access::data(graph_);
  for (Ids pending{variable.id()}; !pending.empty();) {
    const Id next = pending.back();
    if (values_.contains(next) || bind_if_known(Access::variable(graph, next))) {
      pending.pop_back();
      continue;
    }
    const NodeData* const node = graph.producer(next);
    if (node == nullptr) fail("a size is needed outside the loop that has it");
    const std::size_t waiting = pending.size();
    std::ranges::copy_if(node->inputs, std::back_inserter(pending), [&](Id input) { return !values_.contains(input); });
    if (pending.size() == waiting) write(*node);
  }
  return values_.at(variable.id());
}

void Writer::name(const Variable& variable, const std::string& name) {
  ValueId value = value_of(variable);
  if (!draft_.names[value].empty()) {
    value = value_of(add_node("Identity", {variable}, {}, {variable.type()}).front());
    values_[variable.id()] = value;
  }
  draft_.names[value] = name;
}

Draft Writer::finish(const Variables& outputs) {
  for (const Variable& output : outputs) {
    const ValueId value = value_of(output);
    if (std::ranges::count(draft_.graph.outputs, value, &Port::value) > 0) continue;
    draft_.graph.outputs.push_back({.value = value, .type = output.type()});
  }
  return std::move(draft_);
}

}  // namespace dodiff::onnx_export
