#include <algorithm>
#include <memory_resource>
#include <string_view>
#include <unordered_map>

#include "compiler/attribute_hash.hpp"
#include "compiler/hash.hpp"
#include "compiler/passes/passes.hpp"
#include "compiler/passes/rewriter.hpp"
#include "compiler/tuning.hpp"
#include "graph/equivalence.hpp"
#include "graph/nested_nodes.hpp"

namespace dodiff::compiler {
namespace {

// Finds, for each variable, the first that is sure to have the same value. Two draws differ in their streams.
class Equivalence {
 public:
  explicit Equivalence(const SubgraphData& function)
      : graph_(*function.graph),
        first_(graph_.variables.size(), kNoId),
        first_readers_(graph_.variables.size(), kNoId) {
    for (const Id node : function.order) add(node);
  }

  bool found_any() const { return found_any_; }
  Id first(Id variable) const { return first_[variable] == kNoId ? variable : first_[variable]; }

 private:
  void add_constant(Id variable) {
    const Tensor& value = graph_.variables[variable].facts.value;
    if (first_[variable] != kNoId || !value.defined()) return;
    // Large constants are equal only if they share their elements, as equal results of constant folding do.
    const bool is_large = value.byte_count() > tuning::kMostComparedBytes;
    const std::size_t hash =
        is_large ? std::hash<void*>()(value.bytes()) : Hash().add_type(value).add_elements(value).value();
    for (auto [other, end] = constants_.equal_range(hash); other != end; ++other) {
      const Tensor& earlier = graph_.variables[other->second].facts.value;
      if (is_large ? earlier.bytes() != value.bytes() || earlier.type() != value.type() : !identical(earlier, value))
        continue;
      first_[variable] = other->second;
      found_any_ = true;
      return;
    }
    first_[variable] = variable;
    constants_.emplace(hash, variable);
  }

  // If the nodes are sure to give the same results, the later one's stand for the earlier one's from now on.
  bool try_merging(const NodeData& node, const NodeData& earlier) {
    const auto first_of = [&](Id input) { return first(input); };
    if (earlier.op != node.op || !std::ranges::equal(earlier.inputs, node.inputs, {}, first_of, first_of) ||
        !std::ranges::equal(earlier.attributes, node.attributes, same_attribute)) {
      return false;
    }
    for (const Id output : node.outputs()) first_[output] = earlier.first_output + (output - node.first_output);
    found_any_ = true;
    return true;
  }

  void add(Id id) {
    const NodeData& node = graph_.nodes[id];
    if (has_effect(node)) return;
    Hash hash;
    hash.add(std::hash<const OpDef*>()(node.op));
    Id latest = 0;
    for (const Id input : node.inputs) {
      add_constant(input);
      hash.add(first(input));
      latest = std::max(latest, first(input));
    }
    // Equal nodes have the same latest input, and most variables are that for only one node. So few nodes need hashing.
    Id& first_reader = first_readers_[latest];
    if (first_reader == kNoId) {
      first_reader = id;
      return;
    }
    if (try_merging(node, graph_.nodes[first_reader])) return;
    for (const Attribute& attribute : node.attributes) add_attribute(hash, attribute);
    for (auto [entry, end] = nodes_.equal_range(hash.value()); entry != end; ++entry) {
      if (try_merging(node, *entry->second)) return;
    }
    nodes_.emplace(hash.value(), &node);
  }

  const GraphData& graph_;
  Ids first_;
  Ids first_readers_;  // by variable: the first node whose latest input it is
  std::pmr::monotonic_buffer_resource memory_;
  std::pmr::unordered_multimap<std::size_t, Id> constants_{&memory_};
  std::pmr::unordered_multimap<std::size_t, const NodeData*> nodes_{&memory_};
  bool found_any_ = false;
};

}  // namespace

bool merge(SubgraphData& function) {
  const Equivalence equivalence(function);
  if (!equivalence.found_any()) return false;
  Rewriter rewriter(function);
  const auto bind_to_first = [&](Id variable) { rewriter.bind_like(variable, equivalence.first(variable)); };
  for (const Id id : function.order) {
    const NodeData& node = function.graph->nodes[id];
    if (equivalence.first(node.first_output) != node.first_output) {
      std::ranges::for_each(node.outputs(), bind_to_first);
    } else {
      std::ranges::for_each(node.inputs, bind_to_first);
      rewriter.replay_node(id);
    }
  }
  function = rewriter.finish();
  return true;
}

}  // namespace dodiff::compiler
