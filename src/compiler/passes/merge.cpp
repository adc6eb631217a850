#include <algorithm>
#include <string_view>
#include <unordered_map>

#include "compiler/hash.hpp"
#include "compiler/passes/passes.hpp"
#include "compiler/passes/rewriter.hpp"
#include "compiler/tuning.hpp"
#include "graph/equivalence.hpp"
#include "graph/nested_nodes.hpp"

namespace dodiff::compiler {
namespace {

std::size_t hash_of(const Attribute& attribute) {
  switch (attribute.kind()) {
    case AttributeKind::integer: return static_cast<std::size_t>(attribute.as<std::int64_t>());
    case AttributeKind::real: return std::hash<double>()(attribute.as<double>());
    case AttributeKind::integers: return Hash().add(attribute.as<Sizes>()).value();
    case AttributeKind::dims: return Hash().add(attribute.as<Dims>()).value();
    default: return 0;
  }
}

// Finds, for each variable, the first that is sure to have the same value. Two draws differ in their streams.
class Equivalence {
 public:
  explicit Equivalence(const SubgraphData& function) : graph_(*function.graph), first_(graph_.variables.size(), kNoId) {
    for (const Id node : function.order) add(graph_.nodes[node]);
  }

  bool found_any() const { return found_any_; }
  Id first(Id variable) const { return first_[variable] == kNoId ? variable : first_[variable]; }

 private:
  void add_constant(Id variable) {
    const Tensor& value = graph_.variables[variable].facts.value;
    if (first_[variable] != kNoId || !value.defined() || value.byte_count() > tuning::kMostComparedBytes) return;
    const std::size_t hash = Hash().add_type(value).add_elements(value).value();
    for (auto [other, end] = constants_.equal_range(hash); other != end; ++other) {
      if (!identical(graph_.variables[other->second].facts.value, value)) continue;
      first_[variable] = other->second;
      found_any_ = true;
      return;
    }
    first_[variable] = variable;
    constants_.emplace(hash, variable);
  }

  void add(const NodeData& node) {
    if (has_effect(node)) return;
    Hash hash;
    hash.add(std::hash<const OpDef*>()(node.op));
    for (const Id input : node.inputs) {
      add_constant(input);
      hash.add(first(input));
    }
    for (const Attribute& attribute : node.attributes) hash.add(hash_of(attribute));
    const auto first_of = [&](Id input) { return first(input); };
    for (auto [entry, end] = nodes_.equal_range(hash.value()); entry != end; ++entry) {
      const NodeData& other = *entry->second;
      if (other.op != node.op || !std::ranges::equal(other.attributes, node.attributes, same_attribute) ||
          !std::ranges::equal(other.inputs, node.inputs, {}, first_of, first_of)) {
        continue;
      }
      for (const Id output : node.outputs()) first_[output] = other.first_output + (output - node.first_output);
      found_any_ = true;
      return;
    }
    nodes_.emplace(hash.value(), &node);
  }

  const GraphData& graph_;
  Ids first_;
  std::unordered_multimap<std::size_t, Id> constants_;
  std::unordered_multimap<std::size_t, const NodeData*> nodes_;
  bool found_any_ = false;
};

}  // namespace

bool merge(SubgraphData& function) {
  const Equivalence equivalence(function);
  if (!equivalence.found_any()) return false;
  Rewriter rewriter(function);
  const auto bind_to_first = [&](Id variable) { rewriter.bind(variable, rewriter[equivalence.first(variable)]); };
  for (const Id id : function.order) {
    const NodeData& node = function.graph->nodes[id];
    if (equivalence.first(node.first_output) != node.first_output) {
      std::ranges::for_each(node.outputs(), bind_to_first);
    } else {
      std::ranges::for_each(node.inputs, bind_to_first);
      rewriter.copy_node(id);
    }
  }
  function = rewriter.finish();
  return true;
}

}  // namespace dodiff::compiler
