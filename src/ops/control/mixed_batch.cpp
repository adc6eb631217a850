#include "ops/control/mixed_batch.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include "dodiff/ops/indexing.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/shape.hpp"
#include "graph/builder.hpp"
#include "ops/control/nested.hpp"

namespace dodiff::ops {
namespace {

// For some variables, the number of the table of which each is a version, or kNoId.
using Sources = Ids;

Variable per_sample(const Variable& takes, const Variable& chosen, const Operand& other) {
  return where(expand_dims(takes, behind_batch(iota(chosen.rank() - 1))), chosen, other);
}

// Makes the updates of the samples that do not take the side change nothing.
Variable masked_updates(const NodeData& node, const Variables& operands, const Variable& takes) {
  Attributes attributes = node.context().attributes();
  const std::string mode = attributes.contains("mode") ? attributes.at("mode").as<std::string>() : "add";
  // Only -0 leaves every number as it is.
  if (mode == "add")
    return per_sample(takes, operands[2], is_floating(operands[2].dtype()) ? Operand(-0.0) : Operand(0));
  if (mode == "multiply") return per_sample(takes, operands[2], 1);
  attributes.erase("mode");
  const char* reader = node.is(builtin::scatter) ? "gather" : "gather_elements";
  return per_sample(takes, operands[2], apply_op(reader, {operands[0], operands[1]}, attributes));
}

// Follows the tables through a subgraph that runs for the whole batch.
class TableVersions {
 public:
  // It marks in `is_dense` the tables that are used in any other way than at indices.
  TableVersions(const SubgraphData& function, const Sources& inputs, Mask& is_dense)
      : function_(function), graph_(*function.graph), sources_(graph_.variables.size(), kNoId), is_dense_(is_dense) {
    for (std::size_t i = 0; i < inputs.size(); ++i) sources_[function.inputs[i]] = inputs[i];
    for (const Id id : function.order) {
      if (std::ranges::any_of(graph_.nodes[id].inputs, [&](Id input) { return sources_[input] != kNoId; })) visit(id);
    }
  }

  Id source_of(std::size_t output) const { return sources_[function_.outputs[output]]; }

  void refuse(Id table) const {
    if (table != kNoId) is_dense_[table] = true;
  }
  // Returns the table, if both are versions of the same one.
  Id agreed(Id a, Id b) const {
    if (a == b) return a;
    refuse(a);
    refuse(b);
    return kNoId;
  }

  Variables call(const MixedSide& side, const Variables& arguments) const {
    Replay replay(graph_, Access::graph_of(side.takes), true);
    replay.bind(function_.inputs, arguments);
    for (const Id id : function_.order) {
      const NodeData& node = graph_.nodes[id];
      const bool reads_table = !node.inputs.empty() && sources_[node.inputs.front()] != kNoId;
      if (const auto inner = nested_.find(id); inner != nested_.end()) {
        rebuild_nested(replay, node, [&](std::size_t which, const Variables& given) {
          return inner->second[which].call(side, given);
        });
      } else if (reads_table && is_scatter(node)) {
        Variables operands = replay[node.operands()];
        operands[2] = masked_updates(node, operands, side.takes);
        replay.copy_node(id, operands, replay.attributes(node));
      } else if (reads_table && reads_rows(node)) {
        replay.bind(node.first_output, borrowed(side.takes, replay.copy_node(id).front()));
      } else {
        replay.copy_node(id);
      }
    }
    return replay[function_.outputs];
  }

 private:
  static bool reads_rows(const NodeData& node) {
    return node.is_any_of(builtin::gather, builtin::gather_elements, builtin::slice);
  }

  // Whether the node keeps the samples apart, along the first axis of its first operand and of its result.
  bool keeps_samples(const NodeData& node) const {
    const Shape& from = graph_.type(node.inputs.front()).shape;
    const Shape& to = graph_.type(node.first_output).shape;
    if (!from.has_rank() || !to.has_rank() || to.rank() == 0 || !provably_equal(from[0], to[0])) return false;
    if (only_reshapes(node) || node.is(builtin::slice)) return true;
    const std::optional<Sizes> axis = literal(node.context().attribute("axis"));
    return axis && normalize_axis(axis->front(), from.rank()) > 0 &&
           (!is_scatter(node) || graph_.type(node.inputs[2]).shape.has_rank());
  }

  void visit(Id id) {
    const NodeData& node = graph_.nodes[id];
    if (node.is(builtin::shape_of)) return;
    if (const std::vector<Nested> parts = nested_of(node); !parts.empty()) {
      visit_nested(id, parts);
      return;
    }
    const bool is_version = is_scatter(node) || only_reshapes(node);
    const bool is_sparse = (is_version || reads_rows(node)) && keeps_samples(node);
    for (const Id input : rest_of(node.inputs, is_sparse ? 1 : 0)) refuse(sources_[input]);
    if (is_sparse && is_version) sources_[node.first_output] = sources_[node.inputs.front()];
  }

  void visit_nested(Id id, const std::vector<Nested>& parts) {
    const NodeData& node = graph_.nodes[id];
    const Nested& first = parts.front();
    std::vector<TableVersions>& inner = nested_[id];
    inner.reserve(parts.size());
    for (const Nested& part : parts) {
      Sources inputs;
      inputs.reserve(part.operands.size());
      for (const Id operand : part.operands) inputs.push_back(operand == kNoId ? kNoId : sources_[operand]);
      for (std::size_t slice = 1 + part.carries; slice < part.first_invariant; ++slice)
        refuse(std::exchange(inputs[slice], kNoId));
      inner.emplace_back(part.data(), inputs, is_dense_);
    }
    for (Id i = 0; i < first.data().outputs.size(); ++i) {
      // A carry must stay a version of the same table, and a table is never stacked.
      const Id carried = i < first.carries ? sources_[node.inputs[i]] : kNoId;
      const Id other = first.first_invariant > 0 ? carried : inner.back().source_of(i);
      sources_[node.first_output + i] = agreed(inner.front().source_of(i), other);
    }
  }

  const SubgraphData& function_;
  GraphData& graph_;
  Sources sources_;  // by variable
  Mask& is_dense_;
  std::map<Id, std::vector<TableVersions>> nested_;  // by node
};

class MixedSides {
 public:
  MixedSides(const std::array<MixedSide, 2>& sides, const Variables& tables)
      : sides_(sides), tables_(tables), is_dense_(tables.size()) {
    GraphData& graph = Access::graph_of(sides[0].takes).innermost();
    for (const Variable& table : tables) table_ids_.push_back(localize(graph, table));
    std::size_t dense = 0;
    do {
      dense = count_of(is_dense_);
      follow_tables();
    } while (count_of(is_dense_) != dense);
  }

  // The second side reads the tables as the first has left them, which is unchanged for its own samples.
  Variables add() {
    const Variables first = run(0);
    for (std::size_t i = 0; i < first.size(); ++i) {
      if (const Id table = versions_[0].source_of(i); table != kNoId) tables_[table] = first[i];
    }
    Variables results = run(1);
    for (std::size_t i = 0; i < first.size(); ++i) {
      if (versions_[0].source_of(i) == kNoId) results[i] = per_sample(sides_[0].takes, first[i], results[i]);
    }
    return results;
  }

 private:
  Id table_number(const Variable& capture) const {
    const auto found = std::ranges::find(table_ids_, capture.id());
    return found == table_ids_.end() ? kNoId : static_cast<Id>(found - table_ids_.begin());
  }

  void follow_tables() {
    versions_.clear();
    for (const MixedSide& side : sides_) {
      Sources inputs;
      for (const Variable& capture : side.mapped.captures) {
        const Id table = table_number(capture);
        inputs.push_back(table != kNoId && !is_dense_[table] ? table : kNoId);
      }
      versions_.emplace_back(Access::data(side.mapped.subgraph), inputs, is_dense_);
    }
    // Both sides must give a table in the same one place, and in its own shape.
    const Variables outputs = sides_[0].mapped.subgraph.outputs();
    Mask is_given(tables_.size());
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      const Id table = versions_[0].agreed(versions_[0].source_of(i), versions_[1].source_of(i));
      if (table == kNoId) continue;
      if (is_given[table] || !provably_equal(outputs[i].shape(), tables_[table].shape())) is_dense_[table] = true;
      is_given[table] = true;
    }
  }

  Variables run(std::size_t which) const {
    const MixedSide& side = sides_.at(which);
    Variables arguments = side.mapped.captures;
    for (Variable& argument : arguments) {
      const Id table = table_number(argument);
      if (table != kNoId) argument = is_dense_[table] ? borrowed(side.takes, argument) : tables_[table];
    }
    return versions_[which].call(side, arguments);
  }

  const std::array<MixedSide, 2>& sides_;
  Variables tables_;
  Ids table_ids_;  // as the sides capture them
  Mask is_dense_;
  std::vector<TableVersions> versions_;
};

}  // namespace

Variable borrowed(const Variable& takes, const Variable& x) { return apply_op("borrow_rows", {x, takes}); }

Variables add_mixed_sides(const std::array<MixedSide, 2>& sides, const Variables& tables) {
  return MixedSides(sides, tables).add();
}

}  // namespace dodiff::ops
