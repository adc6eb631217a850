#include <algorithm>
#include <unordered_map>

#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/creation.hpp"
#include "graph/replay.hpp"
#include "graph/traversal.hpp"
#include "ops/control/loops.hpp"
#include "ops/support/half_precision.hpp"

// A scan's gradient is two scans: a copy that stacks what the steps' gradients read, and one in the other direction
// that carries the cotangents and adds up the invariants' gradients. Both are float32 for a half type.
namespace dodiff::ops {
namespace {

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
          .carries = carries,
          .outputs = backpropagate_all(op_, chosen(results, results_), chosen(operands, operands_), cotangents)};
    });
    pullback_ = with_outputs(traced.body, rest_of(Access::data(traced.body).outputs, both.carries.size()));
    captures_ = traced.invariants;
  }

  Variables replay_step(const Variables& arguments) {
    Replay replay(*body_.graph, Access::graph_of(arguments.front()), true);
    replay.bind(body_.inputs, arguments);
    Mask changes(1 + carries_ + loop_.sequences.size(), true);
    changes.resize(body_.inputs.size());
    const Mask varies = reached_from(body_, changes, Flow::elements);
    for (const Id id : body_.order) {
      const NodeData& node = body_.graph->nodes[id];
      const bool is_dear = node.op->has(Trait::costly | Trait::random);
      Id original = node.first_output;
      for (const Variable& copy : replay.copy_node(id)) {
        if (is_dear && varies[original] && is_spelled_out(copy.shape())) savable_.emplace(copy.id(), original);
        ++original;
      }
    }
    for (std::size_t i = 1; i <= carries_; ++i) savable_.emplace(arguments[i].id(), body_.inputs[i]);
    return replay[body_.outputs];
  }

  // Goes back from the gradients as far as a value that is dear to compute again, and then takes the carries that are
  // still read, if only for their shapes.
  void choose_saved() {
    const SubgraphData& pullback = Access::data(pullback_);
    const GraphData& graph = *pullback.graph;
    Mask needed(graph.variables.size());
    for (const Id output : pullback.outputs) needed[output] = true;
    for (const Id id : std::views::reverse(pullback.order)) {
      const NodeData& node = graph.nodes[id];
      bool runs = false;
      for (const Id output : node.outputs()) {
        if (needed[output] && savable_.contains(output)) saved_.push_back(output);
        runs = runs || (needed[output] && !savable_.contains(output));
      }
      if (!runs || (node.is(builtin::shape_of) && is_spelled_out(graph.type(node.inputs.front()).shape))) continue;
      for (const Id input : node.inputs) needed[input] = true;
    }
    Mask is_saved(graph.variables.size());
    for (const Id variable : saved_) is_saved[variable] = true;
    backward_nodes_ = nodes_needed(graph, pullback.outputs, [&](Id variable) -> bool { return is_saved[variable]; });
    for (const Id node : backward_nodes_) {
      for (const Id input : graph.nodes[node].inputs) needed[input] = true;
    }
    for (const Id carry : range_of(pullback.inputs, 1, carries_)) {
      if (needed[carry]) saved_.push_back(carry);
    }
  }

  Variables stack_saved() const {
    if (saved_.empty()) return {};
    Ids outputs = range_of(body_.outputs, 0, carries_);
    for (const Id variable : saved_) outputs.push_back(savable_.at(variable));
    Scan copy = loop_;
    copy.body = with_outputs(loop_.body, std::move(outputs));
    return copy.add().outputs;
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
    const auto step = [&](const Variables& carries, const Variables& slices, const Variable& index) {
      const std::size_t given = slices.size() - stacks.size();
      Replay replay(*pullback.graph, Access::graph_of(index), true);
      replay.bind(pullback.inputs.front(), index);
      replay.bind(rest_of(pullback.inputs, 1 + carries_),
                  chained(chained(range_of(carries, 0, cotangents), range_of(slices, 0, given)), captures_));
      replay.bind(saved_, rest_of(slices, given));
      for (const Id node : backward_nodes_) replay.copy_node(node);
      const Variables gradients = replay[pullback.outputs];
      ScanResult next{.carries = range_of(gradients, 0, cotangents),
                      .outputs = range_of(gradients, cotangents, sliced)};
      for (std::size_t i = cotangents; i < carries.size(); ++i)
        next.carries.push_back(carries[i] + gradients[sliced + i]);
      return next;
    };
    const auto [finals, stacked] = backward.with_body(step).add();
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
  // The pullback's variables that may be stacked, each with its original in the body, and those that are.
  std::unordered_map<Id, Id> savable_;
  Ids saved_;
  Ids backward_nodes_;
};

}  // namespace

Gradients differentiate_scan(const DiffContext& op) { return ScanGradient(op).build(); }

}  // namespace dodiff::ops
