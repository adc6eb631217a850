#include "graph/inference.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <utility>

#include "base/message.hpp"
#include "base/sizes.hpp"
#include "graph/exact_value.hpp"
#include "graph/folding.hpp"
#include "graph/inference_observer.hpp"

namespace dodiff {
namespace {

thread_local InferenceObserver* inference_observer = nullptr;
std::atomic<std::uint64_t> observers_made = 0;

std::optional<Attribute> converted(const Attribute& value, AttributeKind kind) {
  using enum AttributeKind;
  const AttributeKind from = value.kind();
  if (from == kind) return value;
  if ((from == variable || from == dims) && (kind == integer || kind == integers)) return value;
  if (from == integer && kind == real) return static_cast<double>(value.as<std::int64_t>());
  if (from == integer && kind == integers) return Sizes{value.as<std::int64_t>()};
  if (from == integer && kind == reals) return std::vector{static_cast<double>(value.as<std::int64_t>())};
  if (from == real && kind == reals) return std::vector{value.as<double>()};
  if (from == flag && kind == flags) return std::vector{value.as<bool>()};
  if (from == type && kind == types) return std::vector{value.as<DType>()};
  if (from == integers) {
    const auto& list = value.as<Sizes>();
    if (kind == integer && list.size() == 1) return list.front();
    if (kind == reals) return std::vector<double>(list.begin(), list.end());
    if (kind == flags && list.empty()) return std::vector<bool>{};
    if (kind == types && list.empty()) return std::vector<DType>{};
  }
  return std::nullopt;
}

std::optional<Attribute> converted(const Attribute& value, const AttributeDef& declared) {
  const bool is_element = declared.name == kValueAttribute && declared.kind == AttributeKind::real;
  const std::optional<Attribute> exact = is_element ? long_value(value) : std::nullopt;
  return exact ? exact : converted(value, declared.kind);
}

std::string count_of(const Arity& arity) {
  if (arity.least == arity.most) return std::to_string(arity.least);
  return arity.most == Arity::kAny ? message("at least {}", arity.least) : message("{} to {}", arity.least, arity.most);
}

TensorTypes result_types(const InferContext& op) {
  const OpDef& record = op.op();
  try {
    return record.infer(op);
  } catch (const NotYetKnown&) {
    if (!record.dtypes && op.input_count() == 0) throw;
    TensorTypes types;
    for (const DType dtype : record.dtypes ? record.dtypes(op) : std::vector(record.outputs.least, op.dtype(0))) {
      types.push_back({.dtype = dtype, .shape = Shape::unknown_rank()});
    }
    return types;
  }
}

std::optional<Dims> result_contents(const InferContext& op, const TensorType& type) {
  if (!op.op().contents || !may_hold_sizes(type)) return std::nullopt;
  try {
    std::optional<Dims> contents = op.op().contents(op);
    if (contents && std::ssize(*contents) == type.shape.element_count().size()) return contents;
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): what cannot be worked out now is left to the kernel
  }
  return std::nullopt;
}

// Rethrows the error. If its message names none of the inputs, this appends a list of them.
[[noreturn]] void rethrow_with_inputs(const InferContext& op, const Error& error) {
  const std::string_view text = error.what();
  std::vector<std::string> inputs;
  for (std::size_t i = 0; i < op.input_count(); ++i) {
    inputs.push_back(op.describe(i));
    if (text.find(inputs.back()) != std::string_view::npos) throw;
  }
  if (inputs.empty()) throw;
  throw Error("", error, message(" (given {})", join(inputs)));
}

std::vector<Facts> run_shape_rules(const InferContext& op) {
  const OpDef& record = op.op();
  if (op.input_count() < record.inputs.least || op.input_count() > record.inputs.most) {
    fail("the number of inputs must be {}, not {}", count_of(record.inputs), op.input_count());
  }
  TensorTypes types;
  try {
    types = result_types(op);
    for (const TensorType& type : types) require_possible_shape(type.shape, "the result would have");
  } catch (const Error& error) {
    rethrow_with_inputs(op, error);
  }
  if (types.empty() || types.size() < record.outputs.least || types.size() > record.outputs.most) {
    fail("its shape rule gave {} results, where the op has {}", types.size(), count_of(record.outputs));
  }
  std::vector<Facts> results(types.size());
  for (std::size_t i = 0; i < types.size(); ++i) results[i].type = std::move(types[i]);
  if (results.size() == 1) results[0].contents = result_contents(op, results[0].type);
  return results;
}

}  // namespace

void require_possible_shape(const Shape& shape, std::string_view subject_has) {
  if (!shape.has_rank()) return;
  if (shape.rank() > kMaxRank) fail("{} {} axes; the most is {}", subject_has, shape.rank(), kMaxRank);
  for (const Dim dim : shape.dims()) {
    if (dim.is_static() && dim.size() < 0) fail("{} a negative size: {}", subject_has, shape);
  }
  std::array<std::int64_t, kMaxRank> sizes{};
  std::ranges::transform(shape.dims(), sizes.begin(), [](Dim dim) { return dim.is_static() ? dim.size() : 1; });
  try {
    product(std::span(sizes).first(shape.dims().size()));
  } catch (const Error&) {
    fail("the shape {} is too large", shape);
  }
}

bool may_hold_sizes(const TensorType& type) {
  return is_integer(type.dtype) && type.shape.is_static() &&
         (type.shape.rank() == 0 || (type.shape.rank() == 1 && type.shape[0].size() <= kMaxContents));
}

Facts facts_of(const Tensor& value) {
  Facts facts{.type = value.type(), .value = value};
  if (may_hold_sizes(facts.type)) {
    const Sizes sizes = value.to_vector<std::int64_t>();
    // A Dim holds only the upper three quarters of int64's range.
    const auto fits = [](std::int64_t size) { return Dim(size).size() == size; };
    if (std::ranges::all_of(sizes, fits)) facts.contents.emplace(sizes.begin(), sizes.end());
  }
  return facts;
}

std::size_t attribute_index(const OpDef& op, std::string_view name) {
  for (std::size_t i = 0; i < op.attributes.size(); ++i) {
    if (op.attributes[i].name == name) return i;
  }
  std::vector<std::string> names;
  names.reserve(op.attributes.size());
  for (const AttributeDef& attribute : op.attributes) names.push_back(attribute.name);
  const std::string nearest = suggestion(name, names);
  fail("unknown attribute \"{}\"{}", name,
       !nearest.empty() ? nearest : message("; {} takes {}", op.name, names.empty() ? "none" : join(names)));
}

std::vector<Attribute> complete_attributes(const OpDef& op, const Attributes& given) {
  for (const auto& [name, value] : given) attribute_index(op, name);
  std::vector<Attribute> all;
  all.reserve(op.attributes.size());
  for (const AttributeDef& attribute : op.attributes) {
    const auto found = given.find(attribute.name);
    if (found == given.end()) {
      if (!attribute.default_value) fail("attribute \"{}\" ({}) is required", attribute.name, attribute.kind);
      all.push_back(*attribute.default_value);
    } else if (std::optional<Attribute> value = converted(found->second, attribute)) {
      all.push_back(std::move(*value));
    } else {
      fail("attribute \"{}\" must be {}, not {}", attribute.name, attribute.kind, found->second);
    }
  }
  return all;
}

std::optional<Attribute> literal_attribute(const AttributeDef& attribute, const Facts& variable) {
  const Shape& shape = variable.type.shape;
  const bool single = attribute.kind == AttributeKind::integer;
  if (!is_integer(variable.type.dtype) ||
      (shape.has_rank() && (shape.rank() > 1 || (single && provably_different(shape.element_count(), 1))))) {
    fail("attribute \"{}\" must be {}, but comes from a variable of type {}", attribute.name, attribute.kind,
         variable.type);
  }
  if (variable.value.defined()) return converted(variable.value.to_vector<std::int64_t>(), attribute.kind);
  if (variable.contents && std::ranges::all_of(*variable.contents, &Dim::is_static)) {
    return converted(Integers(*variable.contents), attribute.kind);
  }
  return std::nullopt;
}

std::vector<Attribute> resolve_attributes(const NodeData& node, std::span<const Facts* const> inputs) {
  std::vector<Attribute> attributes = node.attributes;
  std::size_t next = node.operand_count;
  for (std::size_t i = 0; i < attributes.size(); ++i) {
    if (attributes[i].kind() != AttributeKind::variable) continue;
    const AttributeDef& attribute = node.op->attributes[i];
    const Facts& source = *inputs[next++];
    if (std::optional<Attribute> literal = literal_attribute(attribute, source)) {
      attributes[i] = std::move(*literal);
    } else if (source.contents) {
      attributes[i] = *source.contents;
    } else if (attribute.kind == AttributeKind::integer) {
      attributes[i] = Dims{Dim::unknown()};
    } else if (may_hold_sizes(source.type)) {
      attributes[i] = Dims(static_cast<std::size_t>(source.type.shape.element_count().size()), Dim::unknown());
    }
  }
  return attributes;
}

InferenceObserver::InferenceObserver() : outer_(std::exchange(inference_observer, this)), number_(++observers_made) {}

std::uint64_t InferenceObserver::current_number() {
  return inference_observer != nullptr ? inference_observer->number_ : 0;
}

InferenceObserver::~InferenceObserver() { inference_observer = outer_; }

std::vector<Facts> infer_results(const InferContext& op) {
  return inference_observer != nullptr ? inference_observer->observe(op, run_shape_rules) : run_shape_rules(op);
}

std::vector<Facts> infer_node(const GraphData& graph, const NodeData& node, std::span<const Facts* const> inputs) {
  std::vector<std::string_view> names;
  names.reserve(node.operand_count);
  for (const Id operand : node.operands()) names.emplace_back(graph.variables[operand].name);
  if (!node.has_variable_attributes()) return infer_results({node.context(), inputs, names});
  const std::vector<Attribute> attributes = resolve_attributes(node, inputs);
  return infer_results({{*node.op, attributes}, inputs.first(node.operand_count), names});
}

std::vector<Facts> infer_node(const GraphData& graph, const NodeData& node) {
  std::vector<const Facts*> inputs;
  inputs.reserve(node.inputs.size());
  for (const Id input : node.inputs) inputs.push_back(&graph.variables[input].facts);
  return infer_node(graph, node, inputs);
}

std::vector<Facts> infer_subgraph(const Subgraph& subgraph, const std::vector<Facts>& inputs) {
  const SubgraphData& body = Access::data(subgraph);
  const GraphData& graph = *body.graph;
  if (inputs.size() != body.inputs.size()) {
    fail("its subgraph takes {} inputs, but is given {}", body.inputs.size(), inputs.size());
  }
  // Only what follows from an input that differs from its declaration is inferred again.
  std::unordered_map<Id, Facts> changed;
  const auto facts = [&](Id variable) {
    const auto found = changed.find(variable);
    return found == changed.end() ? &graph.variables[variable].facts : &found->second;
  };
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const VariableData& declared = graph.variables[body.inputs[i]];
    if (inputs[i].type.dtype != declared.facts.type.dtype ||
        provably_different(inputs[i].type.shape, declared.facts.type.shape)) {
      fail("its subgraph's input \"{}\" is {}, but is given {}", declared.name, declared.facts.type, inputs[i].type);
    }
    if (inputs[i].value.defined() || inputs[i].type != declared.facts.type ||
        inputs[i].contents != declared.facts.contents) {
      changed.emplace(body.inputs[i], inputs[i]);
    }
  }
  const auto infer_nodes = [&](bool folds) {
    std::vector<const Facts*> operands;
    for (const Id id : body.order) {
      const NodeData& node = graph.nodes[id];
      if (!folds && std::ranges::none_of(node.inputs, [&](Id input) { return changed.contains(input); })) continue;
      operands.clear();
      for (const Id input : node.inputs) operands.push_back(facts(input));
      try {
        std::vector<Facts> results = infer_node(graph, node, operands);
        std::vector<Facts> folded = folds ? fold_sizes(*body.graph, id, operands, results) : std::vector<Facts>{};
        Id output = node.first_output;
        for (Facts& result : folded.empty() ? results : folded) changed.insert_or_assign(output++, std::move(result));
      } catch (const Error&) {
        rethrow_within(describe_node(graph, node));
      }
    }
  };
  infer_nodes(false);
  // Shape rules follow only simple arithmetic on sizes. What they leave open may still follow from the inputs' shapes.
  if (std::ranges::all_of(inputs, [](const Facts& input) { return input.type.shape.is_static(); }) &&
      !std::ranges::all_of(body.outputs, [&](Id output) { return facts(output)->type.shape.is_static(); })) {
    infer_nodes(true);
  }
  std::vector<Facts> outputs;
  outputs.reserve(body.outputs.size());
  for (const Id output : body.outputs) outputs.push_back(*facts(output));
  return outputs;
}

TensorTypes infer_op(std::string_view op, const TensorTypes& inputs, const Attributes& attributes) {
  const OpDef& record = op_named(op);
  std::vector<Facts> facts(inputs.size());
  std::vector<const Facts*> operands;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    facts[i].type = inputs[i];
    operands.push_back(&facts[i]);
  }
  try {
    for (const TensorType& type : inputs) require_possible_shape(type.shape, "an input has");
    const std::vector<Attribute> all = complete_attributes(record, attributes);
    TensorTypes types;
    for (Facts& result : infer_results({{record, all}, operands})) types.push_back(std::move(result.type));
    return types;
  } catch (const Error&) {
    rethrow_within(op);
  }
}

}  // namespace dodiff
