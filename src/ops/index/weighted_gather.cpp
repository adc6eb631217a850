#include "kernels/resample/weighted_gather.hpp"

#include "dodiff/ops/logic.hpp"
#include "ops/support/shape_rules.hpp"
#include "ops/support/size.hpp"
#include "ops/support/sparsity_rules.hpp"

// Weighted sums of a table's rows, which is how an image is read between its elements. The three ops are the three
// derivatives of one form that is linear in weights, table and result, so each one's gradients are the other two.
namespace dodiff::ops {
namespace {

void check_table(const InferContext& op, std::size_t input) {
  require_shape(op, input, {op.shape(0)[0], Dim::unknown(), op.shape(2)[-1]});
}

void check_inputs(const InferContext& op) {
  require_dtype(op, 0, int64);
  require_floating(op, 1);
  require_same_dtype(op, 1, 2);
  require_shape(op, 0, unknown_dims(3));
}

void check_result(const InferContext& op) { require_shape(op, 2, {op.shape(0)[0], op.shape(0)[2], Dim::unknown()}); }

kernels::WeightedGather weighted_problem(const KernelContext& op, std::int64_t rows) {
  const Sizes indices = op.sizes(0);
  return {.dtype = op.dtype(1),
          .batch = indices[0],
          .rows = rows,
          .length = op.sizes(2)[2],
          .taps = indices[1],
          .points = indices[2]};
}

// Where many points fall on each row, its sum is too long for float32.
bool keeps_sums_accurate(const InferContext& op) {
  constexpr std::int64_t kShortSum = 256;
  const std::int64_t terms = op.shape(0)[1].size() * op.shape(0)[2].size();
  return op.dtype(1) == float64 || terms / kShortSum <= op.attribute<std::int64_t>("rows");
}

Variable gathered(const DiffContext& op, const Variable& weights, const Variable& table) {
  return apply_op("weighted_gather", {op.input(0), weights, table});
}

Variable weighted_scatter_of(const DiffContext& op, const Variable& weights, const Variable& result,
                             const Variable& table) {
  return apply_op("weighted_scatter", {op.input(0), weights, result}, {{"rows", Integers(Size(table, 1))}});
}

Variable dots(const DiffContext& op, const Variable& table, const Variable& result) {
  return apply_op("gathered_dots", {op.input(0), table, result});
}

void add_weighted_op(OpDefs& all, OpDef record) {
  record.inputs = 3;
  record.dtypes = [](const InferContext& op) { return std::vector{op.dtype(1)}; };
  record.batch = batch_merged;
  record.sparsity = sparsity_of_samples;
  all.push_back(std::move(record));
}

}  // namespace

void add_weighted_gather_ops(OpDefs& all) {
  add_weighted_op(
      all,
      {
          .name = "weighted_gather",
          .summary = "Given indices and weights [batch, taps, points] and a table [batch, rows, length]: each point's "
                     "weighted sum of rows. A negative index is passed over.",
          .infer = [](const InferContext& op) -> TensorTypes {
            check_inputs(op);
            require_shape(op, 1, op.shape(0));
            check_table(op, 2);
            return {{op.dtype(1), {op.shape(0)[0], op.shape(0)[2], op.shape(2)[2]}}};
          },
          .doDiff = [](const DiffContext& op) -> Gradients {
            return {{},
                    dots(op, op.input(2), op.gradient()),
                    weighted_scatter_of(op, op.input(1), op.gradient(), op.input(2))};
          },
          .kernel =
              [](const KernelContext& op) { return kernels::weighted_gather(weighted_problem(op, op.sizes(2)[1])); },
      });
  add_weighted_op(all, {
                           .name = "weighted_scatter",
                           .summary = "The gradient of weighted_gather's table, from (indices, weights, gradient).",
                           .attributes = {{"rows", AttributeKind::integer}},
                           .infer = [](const InferContext& op) -> TensorTypes {
                             check_inputs(op);
                             require_shape(op, 1, op.shape(0));
                             check_result(op);
                             return {{op.dtype(1), {op.shape(0)[0], shape_attribute(op, "rows")[0], op.shape(2)[2]}}};
                           },
                           .doDiff = [](const DiffContext& op) -> Gradients {
                             return {
                                 {}, dots(op, op.gradient(), op.input(2)), gathered(op, op.input(1), op.gradient())};
                           },
                           .decompose = [](const BuildContext& op) -> Variables {
                             const Variables wide{op.input(0), cast(op.input(1), float64), cast(op.input(2), float64)};
                             return {cast(apply_op("weighted_scatter", wide, op.attributes()), op.input(1).dtype())};
                           },
                           .kernel =
                               [](const KernelContext& op) {
                                 return kernels::weighted_scatter(weighted_problem(op, op.output_sizes()[1]));
                               },
                           .accepts = keeps_sums_accurate,
                       });
  add_weighted_op(
      all, {
               .name = "gathered_dots",
               .summary = "The gradient of weighted_gather's weights, from (indices, table, gradient).",
               .infer = [](const InferContext& op) -> TensorTypes {
                 check_inputs(op);
                 check_table(op, 1);
                 check_result(op);
                 return {{op.dtype(1), op.shape(0)}};
               },
               .doDiff = [](const DiffContext& op) -> Gradients {
                 return {{},
                         weighted_scatter_of(op, op.gradient(), op.input(2), op.input(1)),
                         gathered(op, op.gradient(), op.input(1))};
               },
               .kernel =
                   [](const KernelContext& op) { return kernels::gathered_dots(weighted_problem(op, op.sizes(1)[1])); },
           });
}

}  // namespace dodiff::ops
