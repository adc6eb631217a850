#include <algorithm>

#include "base/sizes.hpp"
#include "compiler/loops/loops.hpp"
#include "compiler/passes/passes.hpp"
#include "compiler/passes/shapes.hpp"
#include "compiler/sizes/symbol_scope.hpp"
#include "compiler/tuning.hpp"
#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/matmul.hpp"
#include "dodiff/ops/reductions.hpp"
#include "dodiff/ops/shape.hpp"
#include "graph/traversal.hpp"
#include "ops/support/shape_rules.hpp"

namespace dodiff::compiler {
namespace {

using ops::chained;
using ops::Mask;

// Moves two kinds of product behind a scan, which stacks their operands instead: those that a carry only adds up, as
// in a weight's gradient, and small projections that are only stacked.
class Sinker {
 public:
  explicit Sinker(const ops::Scan& loop)
      : loop_(loop),
        body_(Access::data(loop.body)),
        graph_(*body_.graph),
        reads_(count_reads(body_)),
        varies_(body_of(loop).varying()),
        carries_(loop.carries.size()),
        sunk_(graph_.variables.size()),
        stacked_(ops::rest_of(body_.outputs, carries_)) {}

  Variables run() {
    std::vector<Sums> trees(carries_);
    for (std::size_t carry = 0; carry < carries_; ++carry) trees[carry] = sums_into(carry);
    // A narrow product may be worth moving only once a later one has had their common operand stacked.
    for (int round = 0; round < 2; ++round) {
      for (std::size_t carry = 0; carry < carries_; ++carry) sink_terms(carry, trees[carry], &Sinker::takes_product);
    }
    for (std::size_t result = carries_; result < body_.outputs.size(); ++result) find_projection(result);
    for (std::size_t carry = 0; carry < carries_; ++carry) sink_terms(carry, trees[carry], &Sinker::takes_sum);
    for (const Sums& sums : trees) skip_sunk_terms(sums);
    if (products_.empty()) return {};
    const auto step = [&](const Variables& carries, const Variables& slices, const Variable& index) {
      BodyCopy copy(loop_.body, loop_.graph, chained(chained(chained({index}, carries), slices), loop_.invariants));
      for (const Skip& skip : skips_) copy.bind(skip.sum, copy.build({&skip.rest, 1}).front());
      return ScanResult{.carries = copy.build(ops::range_of(body_.outputs, 0, carries_)),
                        .outputs = copy.build(stacked_)};
    };
    std::ranges::sort(skips_, {}, &Skip::sum);
    const ScanResult result = loop_.with_body(step).add();
    stacks_ = result.outputs;
    Variables results = ops::range_of(ops::all_of(result), 0, body_.outputs.size());
    for (const auto& [place, node, term] : products_) {
      BodyCopy outside = body_of(loop_).outside();
      if (place < carries_) {
        outside.bind(node->first_output, reshaped(total(*node), graph_.type(node->first_output).shape));
        results[place] += outside.build({&term, 1}).front();
      } else {
        results[place] = matmul(stack_of(node->inputs[0]), outside[node->inputs[1]],
                                {.transpose_b = node->context().attribute<bool>("transpose_b")});
      }
    }
    return results;
  }

 private:
  using Sums = std::vector<const NodeData*>;
  struct Product {
    std::size_t result;
    const NodeData* node;
    // The node's result after any linear ops that the body applies to it.
    Id term;
  };
  // An addition that has lost one of its operands.
  struct Skip {
    Id sum;
    Id rest;
  };

  // The node that computes a variable, if nothing else reads the variable.
  const NodeData* private_node(Id variable) const {
    const NodeData* node = graph_.producer(variable);
    return node != nullptr && reads_[variable] == 1 && is_plain(graph_, *node) ? node : nullptr;
  }

  // A reshape is free after the loop too, and what it reads may be stacked already.
  Id source_of(Id variable) const {
    const NodeData* node = graph_.producer(variable);
    return node != nullptr && node->is(builtin::reshape) && is_plain(graph_, *node) ? node->inputs.front() : variable;
  }

  bool is_slice(Id variable) const {
    return std::ranges::count(ops::range_of(body_.inputs, 1 + carries_, loop_.sequences.size()), variable) > 0;
  }

  // Has the loop stack these values, unless that takes more than `most` bytes a step, or too many in all.
  bool stack(std::span<const Id> values, std::uint64_t most) {
    Ids added;
    std::uint64_t bytes = 0;
    for (const Id value : values) {
      const Id source = source_of(value);
      if (std::ranges::count(chained(stacked_, added), source) > 0) continue;
      added.push_back(source);
      if (!is_slice(source)) bytes += typical_bytes(graph_.type(source));
    }
    const std::uint64_t total_bytes = added_bytes_ + (bytes * static_cast<std::uint64_t>(steps_of(loop_)));
    if (bytes > most || total_bytes > tuning::kMostStackedBytes) return false;
    added_bytes_ = total_bytes;
    stacked_ = chained(stacked_, added);
    return true;
  }

  bool takes_product(const NodeData& node) {
    const auto is_varying_matrix = [&](Id input) { return varies_[input] && graph_.type(input).shape.rank() == 2; };
    return node.is(builtin::matmul) && std::ranges::all_of(node.inputs, is_varying_matrix) &&
           !is_unrolled_product(graph_, node, tuning::kMostProductsLeftInLoop) &&
           stack(node.inputs,
                 std::max<std::uint64_t>(tuning::kStepOverheadBytes,
                                         tuning::kAccumulationPasses * typical_bytes(graph_.type(node.first_output))));
  }

  // A bias's gradient is a sum of a value that the weight's gradient has already stacked.
  bool takes_sum(const NodeData& node) { return node.is(builtin::sum) && stack(node.inputs, 0); }

  // The tree of additions that gives a carry, root first, if one of its leaves is the carry and nothing else reads
  // that.
  Sums sums_into(std::size_t carry) const {
    const Id current = body_.inputs[1 + carry];
    Sums sums;
    const auto enter = [&](Id variable) {
      const NodeData* sum = private_node(variable);
      const auto is_whole = [&](Id input) { return graph_.type(input) == graph_.type(current); };
      if (sum != nullptr && sum->is(builtin::add) && std::ranges::all_of(sum->inputs, is_whole)) sums.push_back(sum);
    };
    enter(body_.outputs[carry]);
    bool adds_carry = false;
    for (std::size_t next = 0; next < sums.size();) {
      for (const Id input : sums[next++]->inputs) {
        adds_carry = adds_carry || input == current;
        enter(input);
      }
    }
    return adds_carry && reads_[current] == 1 ? sums : Sums();
  }

  void sink_terms(std::size_t carry, const Sums& sums, bool (Sinker::*takes)(const NodeData&)) {
    for (const NodeData* sum : sums) {
      for (const Id term : sum->inputs) {
        const NodeData* node = private_node(term);
        while (node != nullptr && node->op->has(Trait::linear)) node = private_node(node->inputs.front());
        if (node == nullptr || sunk_[term] || !(this->*takes)(*node)) continue;
        products_.push_back({.result = carry, .node = node, .term = term});
        sunk_[term] = true;
      }
    }
  }

  void skip_sunk_terms(const Sums& sums) {
    for (const NodeData* sum : std::views::reverse(sums)) {
      const Id a = sum->inputs[0];
      const Id b = sum->inputs[1];
      sunk_[sum->first_output] = sunk_[a] && sunk_[b];
      if (sunk_[a] != sunk_[b]) skips_.push_back({.sum = sum->first_output, .rest = sunk_[a] ? b : a});
    }
  }

  void find_projection(std::size_t result) {
    const NodeData* node = private_node(body_.outputs[result]);
    if (node == nullptr || !is_small_projection(graph_, *node, varies_) ||
        graph_.producer(node->inputs[1]) != nullptr || !stack(node->operands().first(1), tuning::kMostStackedBytes)) {
      return;
    }
    stacked_[result - carries_] = source_of(node->inputs[0]);
    products_.push_back({.result = result, .node = node, .term = node->first_output});
  }

  Variable stack_of(Id value) const {
    const auto place = std::ranges::find(stacked_, source_of(value)) - stacked_.begin();
    return reshaped(stacks_[static_cast<std::size_t>(place)],
                    chained({length_of(loop_)}, graph_.type(value).shape.dims()));
  }

  // A product's operand for every step, with the steps joined to the axis that it sums over, which comes first.
  Variable rows_of(const NodeData& product, std::size_t operand) const {
    const bool is_transposed = product.context().attribute<bool>(operand == 0 ? "transpose_a" : "transpose_b");
    const Variable stack = stack_of(product.inputs[operand]);
    return ops::merge_leading_axes(is_transposed == (operand == 0) ? stack : transposed(stack, {0, 2, 1}));
  }

  // Narrow products with one right operand, such as those of a layer's input and recurrent weights, read it once.
  std::vector<const NodeData*> companions_of(const NodeData& product) const {
    const auto is_narrow = [&](const NodeData& node) {
      return typical_bytes(graph_.type(node.inputs[0])) * 2 <= typical_bytes(graph_.type(node.inputs[1]));
    };
    std::vector<const NodeData*> companions;
    for (const auto& [result, other, term] : products_) {
      const bool is_alike = result < carries_ && other->is(builtin::matmul) && other->inputs[1] == product.inputs[1] &&
                            other->attributes == product.attributes && is_narrow(*other) && is_narrow(product);
      if (is_alike || other == &product) companions.push_back(other);
    }
    return companions;
  }

  // What a node gives, summed over the steps. Companions each add the same product, which is merged later.
  Variable total(const NodeData& node) const {
    if (node.is(builtin::sum)) {
      const auto& axes = node.context().attribute<Sizes>("axes");
      return sum(stack_of(node.inputs[0]), axes.empty() ? axes : chained({0}, ops::behind_batch(axes)));
    }
    Variables lefts;
    Dim end = 0;
    Dim own_start = 0;
    for (const NodeData* companion : companions_of(node)) {
      if (companion == &node) own_start = end;
      end = end + lefts.emplace_back(rows_of(*companion, 0)).shape()[1];
    }
    const Variable all = matmul(concatenate(lefts, 1), rows_of(node, 1), {.transpose_a = true});
    return slice(all, own_start, graph_.type(node.first_output).shape[0] + own_start);
  }

  const ops::Scan& loop_;
  const SubgraphData& body_;
  const GraphData& graph_;
  std::vector<std::uint32_t> reads_;
  Mask varies_;
  std::size_t carries_;

  std::vector<Product> products_;
  Mask sunk_;
  std::vector<Skip> skips_;
  // What the new loop stacks: first in the places of the old one's outputs.
  Ids stacked_;
  std::uint64_t added_bytes_ = 0;
  Variables stacks_;
};

}  // namespace

bool sink_products(SubgraphData& function) {
  return rewrite_scans(function,
                       [](const ops::Scan& loop) { return steps_of(loop) > 1 ? Sinker(loop).run() : Variables(); });
}

}  // namespace dodiff::compiler
