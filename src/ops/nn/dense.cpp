#include "dodiff/ops/dense.hpp"

#include "base/size_symbols.hpp"
#include "dodiff/ops/activations.hpp"
#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/indexing.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/matmul.hpp"
#include "dodiff/ops/shape.hpp"
#include "ops/support/arguments.hpp"
#include "ops/support/composite.hpp"
#include "ops/support/half_precision.hpp"
#include "ops/support/size.hpp"

namespace dodiff {
namespace ops {
namespace {

Variable decompose_linear(const BuildContext& op) {
  const Variable& weights = op.input(1);
  expect_rank("the weights", weights, 2, 2);
  Variable product = matmul(op.input(0), weights);
  if (op.inputs().size() == 2) return product;
  expect_shape("the bias", op.input(2), {weights.shape()[1]});
  return product + op.input(2);
}

Variable decompose_embedding(const BuildContext& op) {
  const Variable& table = op.input(0);
  expect_rank("the table", table, 2, 2);
  expect_integers("the indices", op.input(1));
  const Variable count = Size(table, 0).scalar(op.graph());
  const Variable indices = ensured_up_to(op.input(1), count - 1, "an index is not one of the embedding table's rows");
  Variable rows = gather(table, indices);
  for (const std::int64_t padding : op.attribute<Sizes>("padding_index")) {
    if (const Dim size = table.shape()[0];
        can_check(size.is_static()) && (padding < -size.size() || padding >= size.size())) {
      fail("the padding index {} is not one of the rows of {}", padding, table);
    }
    const Variable is_padding = equal(indices, padding < 0 ? Operand(count + padding) : Operand(padding));
    rows = where(expand_dims(is_padding, -1), stop_gradient(rows), rows);
  }
  return rows;
}

Variable decompose_dropout(const BuildContext& op) {
  const Variable& x = op.input(0);
  const Variable& draws = op.input(1);
  const Variable& rate = op.input(2);
  expect_shape("the draws", draws, x.shape());
  expect_broadcast_to("the rate", rate, x);
  const Variable kept = widened(x) * cast(1 / (1 - widened(rate)), computing_type(x.dtype()));
  return cast(where(widened(draws) < cast(rate, computing_type(draws.dtype())), 0, kept), x.dtype());
}

Variable apply_linear(const char* op, const Variable& x, const Variable& weights, const Variable& bias) {
  return apply_op(op, bias.defined() ? Variables{x, weights, bias} : Variables{x, weights});
}

}  // namespace

void add_dense_ops(OpDefs& all) {
  add_composite(all, {"linear", "x times weights [in, out], plus any bias [out].", "", "", {"SDNN.linear"}},
                {.inputs = {2, 3}, .takes = Takes::numbers}, decompose_linear);
  add_composite(all, {"linear_relu", "relu of linear.", "", "", {"SDNN.reluLayer"}},
                {.inputs = {2, 3}, .takes = Takes::numbers},
                [](const BuildContext& op) { return relu(decompose_linear(op)); });
  add_composite(all, {"bias_add", "Adds a vector along an axis.", "", "BiasAdd", {"SDNN.biasAdd"}},
                {.inputs = 2, .attributes = {{"axis", -1}}, .takes = Takes::numbers}, [](const BuildContext& op) {
                  return op.input(0) +
                         along_axis("the bias", op.input(1), op.input(0), op.attribute<std::int64_t>("axis"));
                });
  add_composite(all, {"embedding", "A table's rows at integer indices; those in `padding_index` get no gradient."},
                {.inputs = 2, .attributes = {{"padding_index", Sizes{}}}, .traits = Trait::any_dtype},
                decompose_embedding);
  add_composite(all,
                {"dropout",
                 "Given x, uniform draws and a rate: 0 where a draw is below the rate, else x / (1 - rate).",
                 "Dropout",
                 "",
                 {"SDNN.dropout"}},
                {.inputs = 3, .takes = Takes::reals}, decompose_dropout);
}

}  // namespace ops

Variable linear(const Input& x, const Input& weights, const Variable& bias) {
  return ops::apply_linear("linear", x, weights, bias);
}

Variable linear_relu(const Input& x, const Input& weights, const Variable& bias) {
  return ops::apply_linear("linear_relu", x, weights, bias);
}

Variable bias_add(const Input& x, const Input& bias, Integer axis) {
  return apply_op("bias_add", {x, bias}, {{"axis", axis}});
}

Variable embedding(const Input& table, const Input& indices, const EmbeddingOptions& options) {
  return apply_op("embedding", {table, indices},
                  {{"padding_index", options.padding_index ? Sizes{*options.padding_index} : Sizes{}}});
}

}  // namespace dodiff
