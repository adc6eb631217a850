#include "ops/support/composite.hpp"

#include "base/error_parts.hpp"
#include "dodiff/ops/logic.hpp"
#include "graph/builder.hpp"
#include "ops/support/half_precision.hpp"

namespace dodiff::ops {
namespace {

using Decomposition = std::function<Variables(const BuildContext&)>;

Variable stand_in(GraphData& graph, Facts facts, std::string name = {}) {
  const VariableKind kind = facts.value.defined() ? VariableKind::constant : VariableKind::placeholder;
  return Access::variable(graph, add_leaf(graph, {.name = std::move(name), .facts = std::move(facts), .kind = kind}));
}

// So that the decomposition's errors name the caller's variables.
std::string name_of(const InferContext& op, std::size_t input) {
  return op.name(input).empty() ? message("input {}", input) : std::string(op.name(input));
}

// The attribute, with a variable for integers that are not all known.
Attribute stand_in(GraphData& graph, const AttributeDef& declared, const Attribute& attribute) {
  if (attribute.kind() == AttributeKind::variable) return stand_in(graph, {.type = {int64, {Dim::unknown()}}});
  if (attribute.kind() != AttributeKind::dims) return attribute;
  const Dims& dims = attribute.as<Dims>();
  const Shape shape = declared.kind == AttributeKind::integer ? Shape() : Shape{dims.size()};
  return stand_in(graph, {.type = {int64, shape}, .contents = dims});
}

// What is known of the results once the op is decomposed in a graph of its own.
std::vector<Facts> decomposed_facts(const InferContext& op) {
  const OpDef& record = op.op();
  const Graph graph = anonymous_graph();
  GraphData& data = Access::data(graph);
  data.label = record.name;
  Variables inputs;
  for (std::size_t i = 0; i < op.input_count(); ++i) inputs.push_back(stand_in(data, op.facts(i), name_of(op, i)));
  std::vector<Attribute> attributes;
  attributes.reserve(record.attributes.size());
  for (const AttributeDef& declared : record.attributes) {
    attributes.push_back(stand_in(data, declared, op.attribute(declared.name)));
  }
  std::vector<Facts> results;
  for (const Variable& result : record.decompose({{record, attributes}, graph, inputs})) {
    results.push_back(Access::data(result).facts);
  }
  return results;
}

Variables decompose_widened(const Decomposition& decompose, const BuildContext& op) {
  const std::optional<DType> half = op.op().has(Trait::any_dtype) ? std::nullopt : half_type(op.inputs());
  if (!half) return decompose(op);
  const Variables inputs = widened(op.inputs());
  Variables results = decompose({op, op.graph(), inputs});
  for (Variable& result : results) {
    if (result.dtype() == float32) result = cast(result, *half);
  }
  return results;
}

DType result_dtype(const InferContext& op) {
  for (const AttributeDef& attribute : op.op().attributes) {
    if (attribute.name == "dtype") return op.attribute<DType>("dtype");
  }
  return op.dtype(0);
}

TensorTypes infer_from_decomposition(const InferContext& op) {
  TensorTypes types;
  try {
    for (Facts& result : decomposed_facts(op)) types.push_back(std::move(result.type));
  } catch (const NotYetKnown&) {
    throw;
  } catch (const Error& error) {
    // The caller has never seen the inner node, so its name and its inputs are left out.
    fail(error.kind(), "{}", ErrorParts(error).cause);
  }
  return types;
}

OpDef& add_record(OpDefs& all, const OpNames& names, const Signature& signature, Decomposition decompose) {
  return add_named(all, names,
                   {
                       .inputs = signature.inputs,
                       .outputs = signature.outputs,
                       .attributes = signature.attributes,
                       .traits = signature.traits,
                       .infer =
                           [takes = signature.takes](const InferContext& op) {
                             require_taken(op, takes);
                             return infer_from_decomposition(op);
                           },
                       .dtypes =
                           [gives = signature.gives](const InferContext& op) {
                             return std::vector(op.op().outputs.least, gives ? *gives : result_dtype(op));
                           },
                       .contents = [](const InferContext& op) { return decomposed_facts(op).front().contents; },
                       .decompose = [decompose = std::move(decompose)](
                                        const BuildContext& op) { return decompose_widened(decompose, op); },
                   });
}

}  // namespace

OpDef& add_composite(OpDefs& all, const OpNames& names, const Signature& signature,
                     Variable (*decompose)(const BuildContext& op)) {
  return add_record(all, names, signature, [decompose](const BuildContext& op) { return Variables{decompose(op)}; });
}

OpDef& add_composite(OpDefs& all, const OpNames& names, const Signature& signature,
                     Variables (*decompose)(const BuildContext& op)) {
  return add_record(all, names, signature, decompose);
}

}  // namespace dodiff::ops
