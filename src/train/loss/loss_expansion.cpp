#include "train/loss/loss_expansion.hpp"

#include <algorithm>
#include <ranges>
#include <unordered_set>

#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/math.hpp"
#include "graph/builder.hpp"
#include "graph/replay.hpp"

namespace dodiff::train {
namespace {

class LossExpander {
 public:
  explicit LossExpander(RowFlow& flow) : flow_(flow), graph_(flow.graph()) {}

  ExpandedLoss expand(Variable loss) {
    // Each round spells out one level of ops that are made of others.
    for (int round = 0; round < kMaxNesting; ++round) {
      Replay replay(graph_, graph_);
      for (const Id id : summary_nodes(loss.id())) {
        const NodeData& node = graph_.nodes[id];
        const Variables results = spelled_out(node, replay);
        if (!results.empty()) {
          replay.bind_outputs(node, results);
        } else if (std::ranges::any_of(node.inputs, [&](Id input) { return replay.is_bound(input); })) {
          replay.copy_node(id);
        }
      }
      if (!replay.is_bound(loss.id())) break;
      loss = replay[loss.id()];
    }
    return {.loss = loss, .is_factored = is_factored_};
  }

 private:
  using Role = RowUse::Role;

  // Scalars that multiply and divide every term of a sum.
  struct Factors {
    Variables above;
    Variables below;
  };

  // The nodes from the reductions over rows to the loss, in order.
  Ids summary_nodes(Id loss) {
    std::unordered_set<Id> wanted{loss};
    const auto is_wanted = [&](Id variable) {
      return wanted.contains(variable) && flow_[variable].role == Role::summary;
    };
    const Ids all = flow_.nodes_behind(loss);
    Ids nodes;
    for (const Id id : all | std::views::reverse) {
      const NodeData& node = graph_.nodes[id];
      if (std::ranges::none_of(node.outputs(), is_wanted)) continue;
      nodes.push_back(id);
      wanted.insert(node.operands().begin(), node.operands().end());
    }
    std::ranges::reverse(nodes);
    return nodes;
  }

  // Returns no variables if the node stays as it is.
  Variables spelled_out(const NodeData& node, Replay& replay) {
    const auto has_rows = [&](Id input) { return flow_[input].role == Role::rows; };
    if (std::ranges::none_of(node.operands(), has_rows) || flow_.counts_rows(node.first_output)) return {};
    const Variables operands = replay[node.operands()];
    const std::vector<Attribute> attributes = replay.attributes(node);
    const BuildContext op({*node.op, attributes}, Access::graph(graph_), operands);
    if (node.is(builtin::norm2)) return {sqrt(apply_op("sum", {square(operands[0])}, op.attributes()))};
    if (node.is(builtin::sum) || node.is(builtin::mean)) return factored(op);
    // An op with a derivative of its own need not have that of its decomposition.
    const bool keeps_derivative = !node.op->doDiff || node.is(builtin::cross_entropy) || node.is(builtin::checkpoint);
    if (!node.op->decompose || !keeps_derivative || node.op->has(Trait::random)) return {};
    try {
      return node.op->decompose(op);
    } catch (const NotYetKnown&) {
      return {};
    }
  }

  Variables factored(const BuildContext& op) {
    constexpr int kDeepestFactor = 6;
    if (!is_floating(op.input(0).dtype())) return {};
    Factors factors;
    const Variable terms = without_factors(op.input(0), factors, kDeepestFactor);
    if (terms.is_same(op.input(0))) return {};
    is_factored_ = true;
    Variable result = apply_op(op.op().name, {terms}, op.attributes());
    for (const Variable& factor : factors.above) result = result * factor;
    for (const Variable& factor : factors.below) result = result / factor;
    return {result};
  }

  Variable without_factors(const Variable& terms, Factors& factors, int depth) {
    const NodeData* node = flow_.producer(terms.id());
    if (node == nullptr || depth == 0 || flow_[terms.id()].role != Role::rows) return terms;
    const bool divides = node->is(builtin::divide);
    if (!divides && !node->is(builtin::multiply) && !node->is(builtin::chain) && !node->is(builtin::negative))
      return terms;
    Variables operands = Access::variables(graph_, node->operands());
    const std::size_t first_below = divides ? 1 : operands.size();
    for (std::size_t index = divides ? 1 : 0; index < operands.size() && operands.size() == 2; ++index) {
      if (flow_[operands[index].id()].role != Role::summary || operands[index].shape() != Shape()) continue;
      (divides ? factors.below : factors.above).push_back(operands[index]);
      return without_factors(operands[1 - index], factors, depth - 1);
    }
    for (Variable& operand : std::span(operands).first(first_below))
      operand = without_factors(operand, factors, depth - 1);
    return std::ranges::equal(operands, node->operands(), {}, &Variable::id) ? terms
                                                                             : apply_op(node->op->name, operands);
  }

  RowFlow& flow_;
  GraphData& graph_;
  bool is_factored_ = false;
};

}  // namespace

ExpandedLoss expand_loss(const Variable& loss, RowFlow& flow) { return LossExpander(flow).expand(loss); }

}  // namespace dodiff::train
