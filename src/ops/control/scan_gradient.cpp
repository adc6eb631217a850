#include <algorithm>

#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/creation.hpp"
#include "graph/replay.hpp"
#include "graph/traversal.hpp"
#include "ops/control/computed_tables.hpp"
#include "ops/control/loops.hpp"
#include "ops/control/nested.hpp"
#include "ops/control/saved_rows.hpp"
#include "ops/control/sparse_sums.hpp"
#include "ops/control/twin_scans.hpp"
#include "ops/support/half_precision.hpp"

// A scan's gradient is two scans: a copy that stacks what the steps' gradients read, and one in the other direction
// that carries the cotangents and adds up the invariants' gradients. Both are float32 for a half type.
namespace dodiff::ops {
namespace {

// Follows a variable back through the branches and blocks that return it unchanged.
Id handed_on_from(const GraphData& graph, Id variable) {
  const NodeData* node = graph.producer(variable);
  for (; node != nullptr && node->is_any_of(builtin::cond, builtin::counted_block); node = graph.producer(variable)) {
    Ids sources;
    for (const Nested& side : nested_of(*node)) {
      const SubgraphData& inner = side.data();
      const Id source = handed_on_from(*inner.graph, inner.outputs[variable - node->first_output]);
      const auto input = std::ranges::find(inner.inputs, source);
      if (input == inner.inputs.end()) return variable;
      sources.push_back(side.operands[static_cast<std::size_t>(input - inner.inputs.begin())]);
    }
    if (sources.front() != sources.back()) break;
    variable = sources.front();
  }
  return variable;
}

// Adds the loop, but lets it capture each table that it would hand on unchanged, as it does the cotangent of a sum of
// rows. A gradient would have to save such a carry in each step.
ScanResult add_with_steady_tables_captured(const Scan& loop) {
  const SubgraphData& body = Access::data(loop.body);
  Mask is_carried;
  for (std::size_t i = 0; i < loop.carries.size(); ++i) {
    is_carried.push_back(!may_be_table(loop.carries[i].shape()) ||
                         handed_on_from(*body.graph, body.outputs[i]) != body.inputs[1 + i]);
  }
  if (count_of(is_carried) == is_carried.size()) return loop.add();
  const auto all_carries = [&](const Variables& carried) {
    Variables all = spread(carried, is_carried);
    for (std::size_t i = 0; i < all.size(); ++i) {
      if (!is_carried[i]) all[i] = loop.carries[i];
    }
    return all;
  };
  const auto step = [&](const Variables& carries, const Variables& slices, const Variable& index) {
    const ScanResult next = loop.step(all_carries(carries), slices, index);
    return ScanResult{.carries = chosen(next.carries, is_carried), .outputs = next.outputs};
  };
  Scan narrower = loop;
  narrower.carries = chosen(loop.carries, is_carried);
  const ScanResult result = narrower.with_body(step).add();
  return {.carries = all_carries(result.carries), .outputs = result.outputs};
}

class ScanGradient {
 public:
  explicit ScanGradient(const DiffContext& op)
      : op_(op), loop_(Scan::of(op)), body_(Access::data(loop_.body)), carries_(loop_.carries.size()) {
    find_active();
  }

  Gradients build() {
    if (count_of(operands_) == 0) return {};
    for (std::size_t i = 0; i < results_.size(); ++i) {
      if (results_[i]) (i < carries_ ? cotangents_.carries : cotangents_.outputs).push_back(unrounded(op_.gradient(i)));
    }
    trace_pullback();
    spare_tables();
    choose_saved();
    return spread(run_backwards(stack_saved()), operands_);
  }

 private:
  // Gradients pass only between the operands that want one and the results that have one.
  void find_active() {
    Mask wanted;
    for (std::size_t i = 0; i < op_.inputs().size(); ++i) wanted.push_back(op_.wants(i));
    Mask seeded;
    for (std::size_t i = 0; i < body_.outputs.size(); ++i) seeded.push_back(op_.has_gradient(i));
    operands_ = widened_operands(loop_.body, carries_, wanted, Flow::gradients);
    results_ = widened_results(loop_.body, carries_, seeded, Flow::gradients);
    const Mask varies = reached_from(body_, chained({false}, operands_), Flow::gradients);
    const Mask matters = leading_to(body_, results_, Flow::gradients);
    for (std::size_t i = 0; i < carries_; ++i) operands_[i] = results_[i] = operands_[i] && results_[i];
    for (std::size_t i = carries_; i < operands_.size(); ++i)
      operands_[i] = operands_[i] && matters[body_.inputs[1 + i]];
    for (std::size_t i = carries_; i < results_.size(); ++i) results_[i] = results_[i] && varies[body_.outputs[i]];
  }

  // One step and its gradient, as the body of a scan that is never added. Its sequences are the loop's and then the
  // outputs' cotangents, and its carries the loop's and then their cotangents.
  void trace_pullback() {
    Scan both = loop_;
    both.carries = chained(loop_.carries, cotangents_.carries);
    both.sequences = chained(loop_.sequences, cotangents_.outputs);
    const std::size_t sequences = loop_.sequences.size();
    const Scan traced = both.with_body([&](const Variables& carries, const Variables& slices, const Variable& index) {
      const Variables operands =
          chained(chained(range_of(carries, 0, carries_), range_of(slices, 0, sequences)), loop_.invariants);
      const Variables results = replay_step(chained({index}, operands));
      const Variables cotangents = chained(rest_of(carries, carries_), rest_of(slices, sequences));
      return ScanResult{
          .carries = chained(range_of(results, 0, carries_), rest_of(carries, carries_)),
          .outputs = backpropagate_all(op_, chosen(results, results_), chosen(operands, operands_), cotangents)};
    });
    pullback_ = with_outputs(traced.body, rest_of(Access::data(traced.body).outputs, both.carries.size()));
    next_carries_ = range_of(Access::data(traced.body).outputs, 0, carries_);
    captures_ = traced.invariants;
    is_savable_.resize(Access::data(pullback_).graph->variables.size());
  }

  Variables replay_step(const Variables& arguments) {
    Replay replay(*body_.graph, Access::graph_of(arguments.front()), true);
    replay.bind(body_.inputs, arguments);
    Mask changes(1 + carries_ + loop_.sequences.size(), true);
    changes.resize(body_.inputs.size());
    const Mask varies = reached_from(body_, changes, Flow::elements);
    const auto copy_node = [&](Id id) {
      const NodeData& node = body_.graph->nodes[id];
      const bool is_costly = node.op->has(Trait::costly | Trait::random);
      Id original = node.first_output;
      Variables copies = replay.copy_node(id);
      for (const Variable& copy : copies) {
        if (is_costly && varies[original] && is_spelled_out(copy.shape())) mark_savable(copy.id());
        ++original;
      }
      return copies;
    };
    // Two inner loops that write the same table would each have a gradient for all of it. So one stands for both.
    const std::unordered_map<Id, Id> twins = find_twin_scans(body_);
    Mask is_copied(body_.graph->nodes.size());
    for (const Id id : body_.order) {
      if (const auto twin = twins.find(id); twin != twins.end()) {
        const NodeData& node = body_.graph->nodes[id];
        const Variables results = copy_node(twin->second);
        is_copied[twin->second] = true;
        for (Id i = 0; i < nested_of(node).front().carries; ++i) replay.bind(node.first_output + i, results[i]);
      }
      if (!is_copied[id]) copy_node(id);
    }
    for (std::size_t i = 1; i <= carries_; ++i) mark_savable(arguments[i].id());
    return replay[body_.outputs];
  }

  void mark_savable(Id variable) {
    is_savable_.resize(std::max<std::size_t>(is_savable_.size(), variable + 1));
    is_savable_[variable] = true;
  }

  // Lets the rows that are read from a large carry be saved in its place. An invariant may be an outer loop's carry.
  void spare_tables() {
    const SubgraphData& pullback = Access::data(pullback_);
    Ids tables = range_of(pullback.inputs, 1, carries_);
    if (is_nested(op_)) tables = chained(tables, rest_of(pullback.inputs, pullback.inputs.size() - captures_.size()));
    Mask cotangents(1 + carries_);
    cotangents.resize(cotangents.size() + cotangents_.carries.size(), true);
    cotangents.resize(cotangents.size() + loop_.sequences.size(), false);
    cotangents.resize(cotangents.size() + cotangents_.outputs.size(), true);
    cotangents.resize(pullback.inputs.size(), false);
    SavedRows rows = find_saved_rows(pullback, tables, cotangents, is_savable_);
    for (const Id value : rows.values) mark_savable(value);
    sizes_ = std::move(rows.sizes);
  }

  // Goes back from the gradients as far as a value that is costly to recompute, and then takes the carries that are
  // still read, if only for their shapes.
  void choose_saved() {
    const SubgraphData& pullback = Access::data(pullback_);
    const GraphData& graph = *pullback.graph;
    Mask needed(graph.variables.size());
    Mask is_given(graph.variables.size());
    for (const Id variable : sizes_) is_given[variable] = true;
    for (const Id output : pullback.outputs) needed[output] = true;
    for (const Id id : std::views::reverse(pullback.order)) {
      const NodeData& node = graph.nodes[id];
      bool runs = false;
      for (const Id output : node.outputs()) {
        if (needed[output] && is_savable_[output]) saved_.push_back(output);
        runs = runs || (needed[output] && !is_savable_[output]);
      }
      if (!runs || (node.is(builtin::shape_of) && is_spelled_out(graph.type(node.inputs.front()).shape))) continue;
      for (const Id input : node.inputs) needed[input] = true;
    }
    for (const Id variable : saved_) is_given[variable] = true;
    backward_nodes_ = nodes_needed(graph, pullback.outputs, [&](Id variable) -> bool { return is_given[variable]; });
    for (const Id node : backward_nodes_) {
      for (const Id input : graph.nodes[node].inputs) needed[input] = true;
    }
    for (const Id carry : range_of(pullback.inputs, 1, carries_)) {
      if (needed[carry]) saved_.push_back(carry);
    }
  }

  // The carries of the loop that stacks the saved values. With all of them it can be merged with the loop itself. But
  // an outer loop cannot save stacks whose length depends on data, and would save every table that they start from.
  Mask carries_for_stacks() const {
    const bool has_open_length = loop_.sequences.empty() ? loop_.length.kind() == AttributeKind::variable
                                                         : !is_spelled_out(loop_.sequences.front().shape());
    Mask needed(carries_ + saved_.size(), true);
    if (has_open_length && is_nested(op_)) {
      for (std::size_t i = 0; i < carries_; ++i) needed[i] = !may_be_table(loop_.carries[i].shape());
      needed =
          widened_results(with_outputs(pullback_, chained(next_carries_, saved_)), carries_, needed, Flow::anything);
    }
    return range_of(needed, 0, carries_);
  }

  Variables stack_saved() const {
    if (saved_.empty()) return {};
    const SubgraphData& pullback = Access::data(pullback_);
    const Mask is_carried = carries_for_stacks();
    const Ids next_carries = chosen(next_carries_, is_carried);
    const auto step = [&](const Variables& carries, const Variables& slices, const Variable& index) {
      Replay replay(*pullback.graph, Access::graph_of(index), true);
      replay.bind(pullback.inputs.front(), index);
      replay.bind(chosen(range_of(pullback.inputs, 1, carries_), is_carried), carries);
      replay.bind(range_of(pullback.inputs, 1 + carries_ + cotangents_.carries.size(), slices.size()), slices);
      replay.bind(rest_of(pullback.inputs, pullback.inputs.size() - captures_.size()), captures_);
      for (const Id node : nodes_needed(*pullback.graph, chained(next_carries, saved_))) replay.copy_node(node);
      return ScanResult{.carries = replay[next_carries], .outputs = replay[saved_]};
    };
    Scan stacking = loop_;
    stacking.carries = chosen(loop_.carries, is_carried);
    return stacking.with_body(step).add().outputs;
  }

  // Returns the gradients of the active operands.
  Variables run_backwards(const Variables& stacks) const {
    const SubgraphData& pullback = Access::data(pullback_);
    const std::size_t cotangents = cotangents_.carries.size();
    const std::size_t sliced = count_of(range_of(operands_, carries_, loop_.sequences.size()));
    Scan backward = loop_;
    backward.reverse = !loop_.reverse;
    backward.sequences = chained(chained(loop_.sequences, cotangents_.outputs), stacks);
    backward.carries = cotangents_.carries;
    for (const Variable& invariant : rest_of(chosen(op_.inputs(), operands_), cotangents + sliced)) {
      backward.carries.push_back(full(loop_.graph, computing_type(invariant.dtype()), sizes_of(invariant), 0));
    }
    const Variables sizes = sizes_in_place_of(*pullback.graph, sizes_, op_);
    const auto step = [&](const Variables& carries, const Variables& slices, const Variable& index) {
      const std::size_t given = slices.size() - stacks.size();
      Replay replay(*pullback.graph, Access::graph_of(index), true);
      replay.bind(pullback.inputs.front(), index);
      replay.bind(rest_of(pullback.inputs, 1 + carries_),
                  chained(chained(range_of(carries, 0, cotangents), range_of(slices, 0, given)), captures_));
      replay.bind(saved_, rest_of(slices, given));
      replay.bind(sizes_, sizes);
      for (const Id node : backward_nodes_) replay.copy_node(node);
      const Variables gradients = replay[pullback.outputs];
      ScanResult next{.carries = range_of(gradients, 0, cotangents),
                      .outputs = range_of(gradients, cotangents, sliced)};
      for (std::size_t i = cotangents; i < carries.size(); ++i)
        next.carries.push_back(carries[i] + gradients[sliced + i]);
      return next;
    };
    const auto [finals, stacked] = add_with_steady_tables_captured(with_sparse_sums(backward.with_body(step)));
    return chained(chained(range_of(finals, 0, cotangents), stacked), rest_of(finals, cotangents));
  }

  const DiffContext& op_;
  Scan loop_;
  const SubgraphData& body_;
  std::size_t carries_;
  // The node's inputs and results through which gradients pass.
  Mask operands_;
  Mask results_;
  ScanResult cotangents_;

  Subgraph pullback_;
  Variables captures_;
  Ids next_carries_;
  // The pullback's variables that may be stacked, and those that are.
  Mask is_savable_;
  Ids saved_;
  // The shapes of tables, which are read outside the loop.
  Ids sizes_;
  Ids backward_nodes_;
};

}  // namespace

Gradients differentiate_scan(const DiffContext& op) {
  const Scan loop = Scan::of(op);
  Mask wanted;
  for (std::size_t i = op.inputs().size() - loop.invariants.size(); i < op.inputs().size(); ++i)
    wanted.push_back(op.wants(i));
  const std::optional<Scan> lifted = with_tables_computed_first(loop, wanted);
  if (!lifted) return ScanGradient(op).build();
  const Pullback pullback(op);
  return pullback.placed(pullback([&](const Variables& /*inputs*/) { return all_of(lifted->add()); }));
}

}  // namespace dodiff::ops
