#include "compiler/passes/sum_trees.hpp"

#include <algorithm>

#include "dodiff/ops/arithmetic.hpp"
#include "graph/traversal.hpp"

namespace dodiff::compiler {
namespace {

class SumTrees {
 public:
  SumTrees(const SubgraphData& function, const std::function<bool(Id)>& is_of_kind)
      : graph_(*function.graph), reads_(count_reads(function)), counts_(graph_.variables.size()) {
    for (const Id id : function.order) {
      const NodeData& node = graph_.nodes[id];
      Counts& counts = counts_[node.first_output];
      if (is_of_kind(node.first_output)) counts = {.of_kind = 1, .others = 0};
      const auto fits = [&](Id input) { return graph_.type(input) == graph_.type(node.first_output); };
      if (!node.is(builtin::add) || !std::ranges::all_of(node.inputs, fits)) continue;
      const Counts a = as_term(node.inputs[0]);
      const Counts b = as_term(node.inputs[1]);
      // Two other terms would be added in a new order.
      if (a.of_kind + b.of_kind == 0 || a.others + b.others > 1) continue;
      counts = {.of_kind = a.of_kind + b.of_kind, .others = a.others + b.others, .is_sum = true};
      for (const Id input : node.inputs) counts_[input].is_inside = reads_[input] == 1;
      most_terms_ = std::max(most_terms_, counts.of_kind);
    }
  }

  std::size_t most_terms() const { return most_terms_; }
  // How many terms of the kind a variable adds up, if it is a tree's root.
  std::size_t terms_at(Id root) const { return counts_[root].is_inside ? 0 : counts_[root].of_kind; }

  // Those terms, in order, and the other one if there is any.
  Ids list_terms(Id root, Id& other) const {
    Ids terms;
    for (Ids pending{root}; !pending.empty();) {
      const Id term = pending.back();
      pending.pop_back();
      if (term != root && as_term(term).of_kind == 0) {
        other = term;
      } else if (counts_[term].is_sum) {
        pending.insert(pending.end(), graph_.producer(term)->inputs.rbegin(), graph_.producer(term)->inputs.rend());
      } else {
        terms.push_back(term);
      }
    }
    return terms;
  }

 private:
  struct Counts {
    std::size_t of_kind = 0;
    std::size_t others = 1;
    bool is_sum = false;
    bool is_inside = false;  // of a larger sum
  };

  // What is read elsewhere too has to be computed anyway.
  Counts as_term(Id variable) const { return reads_[variable] > 1 ? Counts{} : counts_[variable]; }

  const GraphData& graph_;
  std::vector<std::uint32_t> reads_;
  std::vector<Counts> counts_;  // by variable
  std::size_t most_terms_ = 0;
};

}  // namespace

bool join_terms(SubgraphData& function, std::size_t fewest, const std::function<bool(Id)>& is_of_kind,
                const std::function<Variable(Rewriter&, const Ids&)>& join) {
  const SumTrees trees(function, is_of_kind);
  if (trees.most_terms() < fewest) return false;
  return rewrite(function, [&](Rewriter& rewriter, const NodeData& node, const Variables& /*operands*/) -> Variables {
    if (trees.terms_at(node.first_output) < fewest) return {};
    Id other = kNoId;
    const Variable joined = join(rewriter, trees.list_terms(node.first_output, other));
    if (!joined.defined()) return {};
    return {other == kNoId ? joined : rewriter[other] + joined};
  });
}

}  // namespace dodiff::compiler
