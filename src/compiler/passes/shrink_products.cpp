#include <algorithm>
#include <unordered_set>

#include "base/sizes.hpp"
#include "compiler/passes/passes.hpp"
#include "compiler/passes/repeated_rows.hpp"
#include "compiler/passes/shapes.hpp"
#include "compiler/passes/symbolic.hpp"
#include "compiler/sizes/signatures.hpp"
#include "compiler/tuning.hpp"
#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/indexing.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/matmul.hpp"
#include "dodiff/ops/shape.hpp"

// A dense layer on the edges of a graph multiplies each node's row once for every edge that it has. Multiplying before
// the gather does that once, and so does multiplying after the scatter in the gradients. Only sums change their order.
namespace dodiff::compiler {
namespace {

// An operand of a product, as it is multiplied.
struct Factor {
  Variable matrix;
  bool is_transposed = false;

  // 0 if it is symbolic.
  std::int64_t size(int axis) const {
    const Dim dim = matrix.shape()[is_transposed ? 1 - axis : axis];
    return dim.is_static() ? dim.size() : 0;
  }
  Factor part(int axis, std::int64_t begin, std::int64_t count) const {
    if (count == size(axis)) return *this;
    return {slice(matrix, begin, begin + count, is_transposed ? 1 - axis : axis), is_transposed};
  }
};

Variable times(const Factor& a, const Factor& b) {
  return matmul(a.matrix, b.matrix, {.transpose_a = a.is_transposed, .transpose_b = b.is_transposed});
}

bool multiplies_matrices(const GraphData& graph, const NodeData* node) {
  const auto is_matrix = [&](Id input) { return graph.type(input).shape.rank() == 2; };
  return node != nullptr && node->is(builtin::matmul) && std::ranges::all_of(node->inputs, is_matrix);
}

std::pair<Factor, Factor> factors_of(const NodeData& node, const Variable& a, const Variable& b) {
  return {{a, node.context().attribute<bool>("transpose_a")}, {b, node.context().attribute<bool>("transpose_b")}};
}

// Whether the variable is gathered rows that are worth replacing by rows of this width.
bool may_shrink(const Variable& x, std::int64_t width) {
  return is_repeated_rows(x) && operand_of(x, 1).rank() == 1 && width > 0 &&
         width <= tuning::kMostRowGrowth * x.shape()[1].size();
}

// The blocks of columns of which a matrix is made, if one of them may shrink.
Variables column_blocks(const Variable& x, std::int64_t width) {
  if (row_width(x.shape()) == 0) return {};
  Variables blocks;
  const NodeData* const joined = computed_by(x, builtin::concatenate);
  if (joined != nullptr && normalize_axis(joined->context().attribute<std::int64_t>("axis"), 2) == 1) {
    blocks = Access::variables(Access::graph_of(x), joined->operands());
  } else {
    blocks = {x};
  }
  const auto shrinks = [&](const Variable& block) { return may_shrink(block, width); };
  return std::ranges::any_of(blocks, shrinks) ? blocks : Variables();
}

// A row that no index picks must have no part in a product, even if it or the other factor is not finite.
Variable only_picked(const Variable& x, const Variable& indices) {
  return where(group_indices(indices, x.shape()[0]).is_picked, x, 0);
}

Variable summed_by_row(const Variable& updates, const Variable& indices, Dim rows) {
  const Variable zero = updates.graph().constant(Tensor::zeros(updates.dtype(), {}));
  return scatter_add(broadcast_to(zero, Shape{rows, updates.shape()[1]}), indices, updates);
}

// gather(h) w = gather(h w)
Variable multiply_before_gather(const Factor& x, const Factor& weights) {
  Variable total;
  std::int64_t done = 0;
  for (const Variable& block : column_blocks(x.matrix, weights.size(1))) {
    const Factor part = weights.part(0, done, block.shape()[1].size());
    const Variable term = may_shrink(block, weights.size(1))
                              ? gather(times({operand_of(block)}, part), operand_of(block, 1))
                              : times({block}, part);
    total = total.defined() ? total + term : term;
    done += block.shape()[1].size();
  }
  return total;
}

// gather(h)' g = h' scatter(g). With `is_turned`, the result is the transpose of that.
Variable multiply_by_sums(const Variable& x, const Variable& other, bool is_turned) {
  const std::int64_t width = row_width(other.shape());
  Variables parts = column_blocks(x, width);
  for (Variable& part : parts) {
    Variable sums = other;
    if (may_shrink(part, width)) {
      sums = summed_by_row(other, operand_of(part, 1), operand_of(part).shape()[0]);
      part = only_picked(operand_of(part), operand_of(part, 1));
    }
    part = is_turned ? times({sums, true}, {part}) : times({part, true}, {sums});
  }
  if (parts.empty()) return {};
  return parts.size() == 1 ? parts.front() : concatenate(parts, is_turned ? 1 : 0);
}

class ProductShrinker {
 public:
  explicit ProductShrinker(const SubgraphData& function) : graph_(function.graph) {
    for (const Id id : function.order) {
      const NodeData& node = graph_->nodes[id];
      if (!repeats_rows(*graph_, node)) continue;
      may_apply_ = true;
      const NodeData* const source = node.is(builtin::scatter_add) ? graph_->producer(node.inputs[2]) : nullptr;
      if (source != nullptr && first_column(*source)) sliced_.insert(source->inputs[0]);
    }
  }

  bool may_apply() const { return may_apply_; }

  Variable replacement(const NodeData& node, const Variables& operands) const {
    if (multiplies_matrices(*graph_, &node)) {
      const auto [a, b] = factors_of(node, operands[0], operands[1]);
      if (!a.is_transposed) return multiply_before_gather(a, b);
      if (b.is_transposed) return {};
      const Variable result = multiply_by_sums(a.matrix, b.matrix, false);
      return result.defined() ? result : multiply_by_sums(b.matrix, a.matrix, true);
    }
    if (node.is(builtin::scatter_add) && repeats_rows(*graph_, node)) return multiply_after_scatter(operands);
    // Each block of columns becomes a product of its own, so that those which are scattered can shrink.
    if (!node.is(builtin::slice) || !sliced_.contains(node.inputs[0])) return {};
    const std::optional<std::int64_t> first = first_column(node);
    const NodeData* const whole = computed_by(operands[0], builtin::matmul);
    if (!first || whole == nullptr) return {};
    const auto [a, b] = factors_of(*whole, operand_of(operands[0], 0), operand_of(operands[0], 1));
    return times(a, b.part(1, *first, graph_->type(node.first_output).shape[1].size()));
  }

 private:
  // Where the node's columns start, if it is a slice that takes a block of columns from a product.
  std::optional<std::int64_t> first_column(const NodeData& node) const {
    if (!node.is(builtin::slice) || !multiplies_matrices(*graph_, graph_->producer(node.inputs[0])))
      return std::nullopt;
    const Shape& whole = graph_->type(node.inputs[0]).shape;
    const Shape& part = graph_->type(node.first_output).shape;
    if (has_symbolic_attributes(node) || part[0] != whole[0] || row_width(whole) == 0 || row_width(part) == 0)
      return std::nullopt;
    const TypicalView view(*graph_, node);
    const Layout dense{.strides = {row_width(whole), 1}};
    const std::optional<Layout> box = view_of(view.context(), view.outputs()[0], dense);
    if (!box || box->strides != dense.strides) return std::nullopt;
    return box->offset;
  }

  // scatter(g w) = scatter(g) w
  static Variable multiply_after_scatter(const Variables& operands) {
    const Variable& indices = operands[1];
    const Variable& updates = operands[2];
    const NodeData* const source = computed_by(updates, builtin::matmul);
    if (indices.rank() != 1 || !multiplies_matrices(Access::graph_of(updates), source)) return {};
    const auto [a, b] = factors_of(*source, operand_of(updates, 0), operand_of(updates, 1));
    if (a.is_transposed || b.size(0) == 0 || b.size(0) > tuning::kMostRowGrowth * b.size(1)) return {};
    const Variable sums = summed_by_row(a.matrix, indices, operands[0].shape()[0]);
    return operands[0] + only_picked(times({sums}, b), indices);
  }

  std::shared_ptr<const GraphData> graph_;
  std::unordered_set<Id> sliced_;  // the products of which some columns are scattered
  bool may_apply_ = false;
};

}  // namespace

bool shrink_products(SubgraphData& function) {
  const ProductShrinker shrinker(function);
  return shrinker.may_apply() &&
         rewrite(function, [&](Rewriter& /*rewriter*/, const NodeData& node, const Variables& operands) {
           const Variable result = shrinker.replacement(node, operands);
           return result.defined() ? Variables{result} : Variables{};
         });
}

}  // namespace dodiff::compiler
