#include "compiler/passes/symbolic.hpp"

#include <algorithm>
#include <limits>

#include "compiler/passes/rewriter.hpp"
#include "compiler/sizes/symbol_scope.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/shape.hpp"
#include "graph/builder.hpp"
#include "graph/folding.hpp"
#include "graph/inference.hpp"

namespace dodiff::compiler {
namespace {

template <class Change>
Dims changed_sizes(Dims dims, const Change& change) {
  for (Dim& dim : dims) dim = is_symbolic(dim) ? change(dim) : dim;
  return dims;
}

template <class Change>
Facts changed_facts(Facts facts, const Change& change) {
  if (facts.type.shape.has_rank()) facts.type.shape = changed_sizes(facts.type.shape.dims(), change);
  if (facts.contents) facts.contents = changed_sizes(std::move(*facts.contents), change);
  return facts;
}

Attribute sizes_attribute(const AttributeDef& declared, const Dims& dims) {
  const bool is_number = declared.kind == AttributeKind::integer && dims.front().is_static();
  return is_number ? Attribute(dims.front().size()) : Integers(dims);
}

// The elements of a node's operand, broadcast to `count`, if they are all plannable. A condition's are 0 or 1.
std::optional<Dims> operand_sizes(const GraphData& graph, Id operand, std::size_t count) {
  const Facts& facts = graph.variables[operand].facts;
  std::optional<Dims> sizes = facts.contents;
  if (facts.type.dtype == boolean && facts.value.defined()) sizes = Shape(facts.value.to_vector<std::int64_t>()).dims();
  if (!sizes || sizes->empty() || !is_plannable(Shape(*sizes))) return std::nullopt;
  sizes->resize(count, Dim(sizes->front()));
  return sizes;
}

// The sign of a difference, if the sizes that its symbols can have seem not to change it. It is then assumed.
std::optional<int> assumed_sign(Dim difference) {
  const std::optional<int> sign = eventual_sign(difference);
  if (!sign || difference.is_static()) return sign;
  const Dim positive = difference * *sign;
  if (dodiff::substituted(positive, Dims(kMostSymbols, kLeastSymbolicSize)).size() <= 0) return std::nullopt;
  assume_at_least(positive, 1);
  return sign;
}

Variable fold_comparison(GraphData& graph, const NodeData& node, const Dims& a, const Dims& b) {
  Sizes verdicts;
  for (std::size_t i = 0; i < a.size(); ++i) {
    const std::optional<int> sign = assumed_sign(a[i] - b[i]);
    if (!sign) return {};
    const bool holds = *sign == 0  ? node.is_any_of(builtin::equal, builtin::less_equal, builtin::greater_equal)
                       : *sign < 0 ? node.is_any_of(builtin::not_equal, builtin::less, builtin::less_equal)
                                   : node.is_any_of(builtin::not_equal, builtin::greater, builtin::greater_equal);
    verdicts.push_back(holds ? 1 : 0);
  }
  return add_constant(graph, Tensor(graph.type(node.first_output).shape.sizes(), verdicts).cast(boolean));
}

// The ways of rounding agree if neither size is negative, which is assumed.
std::optional<Dims> divided_sizes(const NodeData& node, Dims a, const Dims& b) {
  for (std::size_t i = 0; i < a.size(); ++i) {
    if (eventual_sign(a[i]).value_or(-1) < 0 || eventual_sign(b[i]) != 1) return std::nullopt;
    assume_at_least(a[i], 0);
    assume_at_least(b[i], 1);
    const Dim quotient = floor_divide(a[i], b[i]);
    a[i] = node.is(builtin::mod) ? a[i] - quotient * b[i] : quotient;
  }
  return is_plannable(Shape(a)) ? std::optional(a) : std::nullopt;
}

bool is_comparison(const NodeData& node) {
  return node.is_any_of(builtin::equal, builtin::not_equal, builtin::less, builtin::less_equal, builtin::greater,
                        builtin::greater_equal);
}

}  // namespace

bool holds_symbolic_sizes(const Facts& facts) {
  return facts.contents && std::ranges::any_of(*facts.contents, is_symbolic) && is_plannable(Shape(*facts.contents));
}

Variable spelled_sizes(GraphData& graph, const TensorType& type, const Dims& sizes) {
  const Facts facts{.type = type, .contents = sizes};
  if (has_known_contents(facts)) return add_constant(graph, known_value(facts));
  Variable result = build_outputs(graph, builtin::integers.record(), {}, {sizes}).front();
  if (type.shape.rank() == 0) result = reshape(result, Sizes{});
  if (type.dtype == int64) return result;
  if (type.dtype != int32) throw NotYetKnown("a size may not fit its type");
  for (const Dim size : sizes) {
    assume_at_least(size, std::numeric_limits<std::int32_t>::min());
    assume_at_least(0 - size, -std::numeric_limits<std::int32_t>::max());
  }
  return cast(result, int32);
}

bool spells_sizes(const GraphData& graph, const NodeData& node) {
  const NodeData* part = &node;
  if (part->is(builtin::cast)) part = graph.producer(part->inputs[0]);
  if (part != nullptr && part->is(builtin::reshape)) part = graph.producer(part->inputs[0]);
  return part != nullptr && part->is(builtin::integers);
}

Variable fold_symbolic_sizes(GraphData& graph, Id id) {
  const NodeData& node = graph.nodes[id];
  const Facts& result = graph.variables[node.first_output].facts;
  const TensorType& type = result.type;
  if (holds_symbolic_sizes(result)) {
    if (!spells_sizes(graph, node)) return spelled_sizes(graph, type, *result.contents);
    // A narrowing cast has assumptions of its own.
    if (type.dtype != int64) spelled_sizes(graph, type, *result.contents);
    return {};
  }
  // The rest have no `contents` rule, or one that needs numbers.
  const bool divides = node.is_any_of(builtin::divide, builtin::floor_divide, builtin::mod);
  const bool compares = is_comparison(node);
  if ((!divides && !compares && !node.is_any_of(builtin::where, builtin::broadcast_to)) ||
      node.has_variable_attributes() || !may_hold_sizes({compares ? int64 : type.dtype, type.shape})) {
    return {};
  }
  std::vector<Dims> operands;
  for (const Id operand : node.inputs) {
    std::optional<Dims> sizes = operand_sizes(graph, operand, static_cast<std::size_t>(typical_count(type.shape)));
    if (!sizes) return {};
    operands.push_back(std::move(*sizes));
  }
  if (compares) return fold_comparison(graph, node, operands[0], operands[1]);
  const std::optional<Dims> sizes = divides ? divided_sizes(node, operands[0], operands[1]) : operands[0];
  if (!sizes) return {};
  Dims chosen = *sizes;
  for (std::size_t i = 0; node.is(builtin::where) && i < chosen.size(); ++i)
    chosen[i] = operands[chosen[i] == 0 ? 2 : 1][i];
  return spelled_sizes(graph, type, chosen);
}

Facts substituted(Facts facts, std::span<const Dim> values) {
  return changed_facts(std::move(facts), [&](Dim dim) { return dodiff::substituted(dim, values); });
}

SubgraphData substituted(const SubgraphData& function, std::span<const Dim> values) {
  const auto change = [&](Dim dim) { return dodiff::substituted(dim, values); };
  const SymbolSet symbols = symbols_in(function);
  bool changes = false;
  for (std::size_t i = 0; i < values.size(); ++i)
    changes = changes || ((symbols >> i & 1U) != 0 && values[i] != size_symbol(i));
  if (!changes) return function;
  std::vector<Facts> inputs;
  inputs.reserve(function.inputs.size());
  for (const Id input : function.inputs)
    inputs.push_back(changed_facts(function.graph->variables[input].facts, change));
  Rewriter rewriter(function, inputs);
  for (const Id id : function.order) {
    const NodeData& node = function.graph->nodes[id];
    std::vector<Attribute> attributes = rewriter.attributes(node);
    for (std::size_t i = 0; i < attributes.size(); ++i) {
      Attribute& attribute = attributes[i];
      if (attribute.kind() == AttributeKind::dims) {
        attribute = sizes_attribute(node.op->attributes[i], changed_sizes(attribute.as<Dims>(), change));
      } else if (attribute.kind() == AttributeKind::subgraph) {
        attribute = Access::subgraph(substituted(Access::data(attribute.as<Subgraph>()), values));
      }
    }
    rewriter.copy_node(id, rewriter[node.operands()], std::move(attributes));
  }
  return rewriter.finish();
}

std::vector<Attribute> spelled_attributes(GraphData& graph, const NodeData& node) {
  std::vector<Attribute> attributes = node.attributes;
  for (std::size_t i = 0; i < attributes.size(); ++i) {
    if (attributes[i].kind() != AttributeKind::dims) continue;
    const Dims sizes = attributes[i].as<Dims>();
    const bool is_single = node.op->attributes[i].kind == AttributeKind::integer;
    attributes[i] = spelled_sizes(graph, {int64, is_single ? Shape() : Shape{sizes.size()}}, sizes);
  }
  return attributes;
}

TypicalView::TypicalView(const GraphData& graph, const NodeData& node) : node_(node) {
  const auto change = [](Dim dim) { return Dim(typical(dim)); };
  if (has_symbolic_attributes(node)) attributes_ = node.attributes;
  for (std::size_t i = 0; i < attributes_.size(); ++i) {
    if (attributes_[i].kind() != AttributeKind::dims) continue;
    attributes_[i] = sizes_attribute(node.op->attributes[i], changed_sizes(attributes_[i].as<Dims>(), change));
  }
  inputs_.reserve(node.operand_count);
  names_.reserve(node.operand_count);
  for (const Id operand : node.operands()) {
    const Facts* facts = &graph.variables[operand].facts;
    if (symbols_in(*facts) != 0) {
      replaced_.reserve(node.operand_count);
      facts = &replaced_.emplace_back(changed_facts(*facts, change));
    }
    inputs_.push_back(facts);
    names_.emplace_back(graph.variables[operand].name);
  }
  for (const Id output : node.outputs()) {
    TensorType& type = outputs_.emplace_back(graph.type(output));
    if (symbols_in(type.shape) != 0) type.shape = changed_sizes(type.shape.dims(), change);
  }
}

}  // namespace dodiff::compiler
