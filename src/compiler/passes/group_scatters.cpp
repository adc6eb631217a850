#include <algorithm>

#include "base/lasting.hpp"
#include "compiler/passes/passes.hpp"
#include "compiler/passes/plan_ops.hpp"
#include "compiler/passes/repeated_rows.hpp"
#include "compiler/passes/shapes.hpp"
#include "compiler/tuning.hpp"
#include "dodiff/ops/indexing.hpp"
#include "graph/builder.hpp"
#include "kernels/index/groups.hpp"

// A scatter_add of gathered rows, perhaps with a weight for each, is a product by a sparse matrix. As one step it never
// stores the gathered rows, which are several times as large as its operands.
namespace dodiff::compiler {
namespace {

using Weighting = kernels::GroupSums::Weighting;

// Its inputs are those of kernels::sum_groups. The base is a matrix or a scalar.
const OpDef& sum_groups_op() {
  static const OpDef& op = *lasting(OpDef{
      .name = "sum_groups",
      .inputs = {4, 5},
      .attributes = {{"chain", false}},
      .traits = Trait::checks_indices,
      .infer = [](const InferContext& node) -> TensorTypes {
        return {{node.dtype(0), {node.shape(1)[0] - 1, node.shape(2)[1]}}};
      },
      .kernel =
          [](const KernelContext& node) {
            const bool has_weights = node.input_count() == 5;
            const Weighting weighting = node.attribute<bool>("chain") ? Weighting::chain : Weighting::product;
            return kernels::sum_groups({.dtype = node.dtype(0),
                                        .index_dtype = node.dtype(3),
                                        .rows = node.output_sizes()[0],
                                        .terms = node.sizes(3)[0],
                                        .table_rows = node.sizes(2)[0],
                                        .width = node.sizes(2)[1],
                                        .has_one_base = node.shape(0).rank() == 0,
                                        .weighting = has_weights ? weighting : Weighting::none,
                                        .parts = has_weights ? node.sizes(4)[1] : 1});
          },
  });
  return op;
}

Dim elements_in(const Variable& x) { return x.shape().element_count(); }
Variable unreshaped(const Variable& x) { return computed_by(x, builtin::reshape) != nullptr ? operand_of(x) : x; }

// The updates of a scatter, as rows of a table times weights.
struct ScatteredTerms {
  Variable table;
  Variable rows{};     // none if each update has its own row of the table
  Variable weights{};  // none if all are 1
  bool is_chain = false;
};

// Whether the operand of a product has one value for each update, or for each of a few runs of its elements.
bool weighs_updates(const Variable& operand, const Shape& whole, Dim updates) {
  Dims sizes = operand.shape().dims();
  if (operand.rank() != whole.rank() || sizes[0] != updates || whole[0] != updates) return false;
  while (!sizes.empty() && sizes.back() == 1) sizes.pop_back();
  return std::equal(sizes.begin(), sizes.end(), whole.dims().begin()) && row_width(whole) > 0 &&
         row_width(whole) >= tuning::kNarrowestGroupedRows * row_width(operand.shape());
}

ScatteredTerms terms_of(const Variable& updates, Dim count, std::int64_t width) {
  ScatteredTerms terms{.table = unreshaped(updates)};
  const Variable whole = terms.table;
  terms.is_chain = computed_by(whole, builtin::chain) != nullptr;
  const bool is_product = terms.is_chain || computed_by(whole, builtin::multiply) != nullptr;
  for (std::size_t side = 0; is_product && side < 2; ++side) {
    const Variable weights = operand_of(whole, side);
    const Variable other = operand_of(whole, 1 - side);
    if (other.shape() != whole.shape() || !weighs_updates(weights, whole.shape(), count)) continue;
    terms.weights = reshaped(weights, {count, row_width(weights.shape())});
    terms.table = unreshaped(other);
  }
  if (is_repeated_rows(terms.table) && elements_in(operand_of(terms.table, 1)) == count) {
    terms.rows = reshaped(operand_of(terms.table, 1), {count});
    terms.table = operand_of(terms.table);
  }
  terms.table = reshaped(terms.table, {terms.rows.defined() ? terms.table.shape()[0] : count, width});
  return terms;
}

Variables group_scatter(Rewriter& rewriter, const NodeData& node, const Variables& operands) {
  if (!node.is(builtin::scatter_add) || !repeats_rows(rewriter.source(), node)) return {};
  const Variable& base = operands[0];
  const Dim rows = base.shape()[0];
  const std::int64_t width = row_width(base.shape());
  if (width < tuning::kNarrowestGroupedRows) return {};
  const Dim count = elements_in(operands[1]);
  const Groups groups = group_indices(reshaped(operands[1], {count}), rows);
  const ScatteredTerms terms = terms_of(operands[2], count, width);
  const bool is_filled = computed_by(base, builtin::broadcast_to) != nullptr && elements_in(operand_of(base)) == 1;
  Variables inputs{is_filled ? reshaped(operand_of(base), {}) : reshaped(base, {rows, width}), groups.starts,
                   terms.table, terms.rows.defined() ? gather(terms.rows, groups.order) : groups.order};
  if (terms.weights.defined()) inputs.push_back(gather(terms.weights, groups.order));
  const Variable sums = build_outputs(rewriter.target(), sum_groups_op(), inputs, {terms.is_chain}).front();
  return {reshaped(sums, base.shape())};
}

std::optional<AxisMap> map_picked_rows(const AxisContext& op) {
  if (op.input() != 1) return std::nullopt;
  return AxisMap{{AxisMap::kWhole, op.axis()}, {op.axis()}};
}

Variables let_gather_start_shards(Rewriter& rewriter, const NodeData& node, const Variables& operands) {
  if (!node.is(builtin::gather) || !repeats_rows(rewriter.source(), node)) return {};
  return build_outputs(rewriter.target(), gather_rows_op(), operands, node.attributes);
}

}  // namespace

const OpDef& gather_rows_op() {
  static const OpDef& op = *lasting([] {
    OpDef record = builtin::gather.record();
    record.name = "gather_rows";
    record.map_axis = map_picked_rows;
    return record;
  }());
  return op;
}

bool group_scatters(SubgraphData& function) {
  const auto repeats = [&](Id node) { return repeats_rows(*function.graph, function.graph->nodes[node]); };
  if (std::ranges::none_of(function.order, repeats)) return false;
  const bool has_grouped = rewrite(function, group_scatter);
  return rewrite(function, let_gather_start_shards) || has_grouped;
}

}  // namespace dodiff::compiler
