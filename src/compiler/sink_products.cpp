#include <algorithm>

#include "base/sizes.hpp"
#include "compiler/loops.hpp"
#include "compiler/passes.hpp"
#include "compiler/shapes.hpp"
#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/matmul.hpp"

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
        stacked_(ops::rest_of(body_.outputs, carries_)) {}

  Variables run() {
    for (std::size_t result = 0; result < body_.outputs.size(); ++result) {
      if (result < carries_) {
        find_terms(result);
      } else {
        find_projection(result);
      }
    }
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
    for (const auto& [place, node] : products_)
      results[place] = place < carries_ ? results[place] + total(*node) : projection(*node);
    return results;
  }

 private:
  struct Product {
    std::size_t result;
    const NodeData* node;
  };
  // An addition that has lost one of its operands.
  struct Skip {
    Id sum;
    Id rest;
  };

  // The node that computes a variable, if it has this op and nothing else reads the variable.
  const NodeData* private_node(Id variable, std::string_view op) const {
    const NodeData* node = graph_.producer(variable);
    return node != nullptr && node->is(op) && reads_[variable] == 1 && is_plain(graph_, *node) ? node : nullptr;
  }

  // A reshape is free after the loop too, and what it reads may be stacked already.
  Id source_of(Id variable) const {
    const NodeData* node = graph_.producer(variable);
    return node != nullptr && node->is("reshape") && is_plain(graph_, *node) ? node->inputs.front() : variable;
  }

  bool is_slice(Id variable) const {
    return std::ranges::count(ops::range_of(body_.inputs, 1 + carries_, loop_.sequences.size()), variable) > 0;
  }

  // Has the loop stack these values, unless that takes more than `most` bytes a step, or too many in all.
  bool stack(std::span<const Id> values, std::size_t most) {
    Ids added;
    std::size_t bytes = 0;
    for (const Id value : values) {
      const Id source = source_of(value);
      if (std::ranges::count(chained(stacked_, added), source) > 0) continue;
      added.push_back(source);
      if (!is_slice(source)) bytes += byte_count(graph_.type(source));
    }
    const std::size_t total_bytes = added_bytes_ + (bytes * static_cast<std::size_t>(steps_of(loop_)));
    if (bytes > most || total_bytes > kMostStackedBytes) return false;
    added_bytes_ = total_bytes;
    stacked_ = chained(stacked_, added);
    return true;
  }

  // Adding a product to a carry passes over the result about four times.
  bool sink_term(std::size_t carry, Id term) {
    const NodeData* node = private_node(term, "matmul");
    const auto is_varying_matrix = [&](Id input) { return varies_[input] && graph_.type(input).shape.rank() == 2; };
    if (node == nullptr || !std::ranges::all_of(node->inputs, is_varying_matrix) ||
        !stack(node->inputs, std::max(kSmallBytes, 4 * byte_count(graph_.type(term))))) {
      return false;
    }
    products_.push_back({.result = carry, .node = node});
    return true;
  }

  // Looks through a tree of additions, if one of its leaves is the carry and nothing else reads that.
  void find_terms(std::size_t carry) {
    const Id current = body_.inputs[1 + carry];
    std::vector<const NodeData*> sums;
    const auto enter = [&](Id variable) {
      const NodeData* sum = private_node(variable, "add");
      const auto is_whole = [&](Id input) { return graph_.type(input) == graph_.type(current); };
      if (sum != nullptr && std::ranges::all_of(sum->inputs, is_whole)) sums.push_back(sum);
    };
    enter(body_.outputs[carry]);
    bool adds_carry = false;
    for (std::size_t next = 0; next < sums.size(); ++next) {
      for (const Id input : sums[next]->inputs) {
        adds_carry = adds_carry || input == current;
        enter(input);
      }
    }
    if (!adds_carry || reads_[current] != 1) return;
    Mask sunk(graph_.variables.size());
    for (const NodeData* sum : std::views::reverse(sums)) {
      const Id a = sum->inputs[0];
      const Id b = sum->inputs[1];
      for (const Id input : {a, b}) sunk[input] = sunk[input] || sink_term(carry, input);
      sunk[sum->first_output] = sunk[a] && sunk[b];
      if (sunk[a] != sunk[b]) skips_.push_back({.sum = sum->first_output, .rest = sunk[a] ? b : a});
    }
  }

  void find_projection(std::size_t result) {
    const NodeData* node = private_node(body_.outputs[result], "matmul");
    if (node == nullptr || !is_small_projection(graph_, *node, varies_) ||
        graph_.producer(node->inputs[1]) != nullptr || !stack(node->operands().first(1), kMostStackedBytes)) {
      return;
    }
    stacked_[result - carries_] = source_of(node->inputs[0]);
    products_.push_back({.result = result, .node = node});
  }

  Variable stack_of(Id value) const {
    const auto place = std::ranges::find(stacked_, source_of(value)) - stacked_.begin();
    return reshaped(stacks_[static_cast<std::size_t>(place)],
                    chained({steps_of(loop_)}, graph_.type(value).shape.sizes()));
  }

  // The steps join the axis that the product sums over.
  Variable total(const NodeData& product) const {
    const auto rows = [&](Id operand, bool sums_over_rows) {
      const Variable stack = sums_over_rows ? stack_of(operand) : transposed(stack_of(operand), {0, 2, 1});
      return ops::merge_leading_axes(stack);
    };
    const OpContext op = product.context();
    return matmul(rows(product.inputs[0], op.attribute<bool>("transpose_a")),
                  rows(product.inputs[1], !op.attribute<bool>("transpose_b")), {.transpose_a = true});
  }

  Variable projection(const NodeData& product) const {
    const Variable weights = body_of(loop_).outside()[product.inputs[1]];
    return matmul(stack_of(product.inputs[0]), weights,
                  {.transpose_b = product.context().attribute<bool>("transpose_b")});
  }

  // A step's own overhead is worth stacking this much.
  static constexpr std::size_t kSmallBytes = 16384;

  const ops::Scan& loop_;
  const SubgraphData& body_;
  const GraphData& graph_;
  std::vector<std::uint32_t> reads_;
  Mask varies_;
  std::size_t carries_;

  std::vector<Product> products_;
  std::vector<Skip> skips_;
  // What the new loop stacks: first in the places of the old one's outputs.
  Ids stacked_;
  std::size_t added_bytes_ = 0;
  Variables stacks_;
};

}  // namespace

bool sink_products(SubgraphData& function) {
  return rewrite_scans(function,
                       [](const ops::Scan& loop) { return steps_of(loop) > 1 ? Sinker(loop).run() : Variables(); });
}

}  // namespace dodiff::compiler
