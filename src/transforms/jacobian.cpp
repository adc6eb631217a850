#include "dodiff/grad.hpp"
#include "dodiff/ops/creation.hpp"
#include "dodiff/ops/indexing.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/shape.hpp"
#include "graph/builder.hpp"
#include "graph/literals.hpp"
#include "ops/support/shape_rules.hpp"
#include "transforms/batch.hpp"
#include "transforms/differentiator.hpp"

namespace dodiff {
namespace {

// A forward pass costs more than a reverse one, so it must save this many times as many.
constexpr std::int64_t kForwardAdvantage = 2;

bool forward_is_cheaper(const Shape& y, const Shape& x) {
  if (!x.is_static() || !y.has_rank()) return false;
  std::int64_t least_rows = 1;
  for (const Dim dim : y.dims()) least_rows *= dim.is_static() ? dim.size() : 1;
  return x.element_count().size() * kForwardAdvantage <= least_rows;
}

// What the linear `function` gives for each unit vector shaped as `variable`, stacked.
Variable on_unit_vectors(const Variable& variable, const GraphFunction& function) {
  const Graph graph = variable.graph();
  const Variable count = element_count(variable);
  const Variable identity_matrix = one_hot(arange(graph, count), count, variable.dtype());
  const Batch batch(identity_matrix);
  const Variable units = reshape(identity_matrix, batch.in_front_of(ops::sizes_of(variable)));
  return batch.spread(batch.map(function, {units}).front());
}

Variable by_rows(const Variable& y, const Variable& x) {
  return on_unit_vectors(y, [&](const Variables& cotangents) { return vjp({y}, {x}, cotangents); });
}

Variable by_columns(const Variable& y, const Variable& x) {
  const Variable columns = on_unit_vectors(x, [&](const Variables& tangents) { return jvp({y}, {x}, tangents); });
  return cast(transpose(reshape(columns, stack({element_count(x), element_count(y)}))), x.dtype());
}

}  // namespace

Variable jacobian(const Variable& y, const Variable& x, JacobianMode mode) {
  if (y.is_literal()) return grad(y, x);
  GraphData& graph = Access::graph_of(y);
  require_differentiable("jacobian", graph, {y, x});
  const bool forward =
      mode == JacobianMode::automatic ? forward_is_cheaper(y.shape(), x.shape()) : mode == JacobianMode::forward;
  if (!forward && y.shape() == Shape()) return grad(y, x);
  Transaction transaction(graph);
  const Variable matrix = forward ? by_columns(y, x) : by_rows(y, x);
  Variable result = reshape(matrix, ops::joined(y.graph(), ops::sizes_of(y), ops::sizes_of(x)));
  transaction.keep({result});
  return result;
}

Variable hessian(const Variable& y, const Variable& x) {
  if (y.is_literal()) return using_constants({y}, {x}, [&](const Variables& typed) { return hessian(typed[0], x); });
  GraphData& graph = Access::graph_of(y);
  require_differentiable("hessian", graph, {y, x});
  Transaction transaction(graph);
  Variable result = jacobian(grad(y, x), x, JacobianMode::reverse);
  transaction.keep({result});
  return result;
}

}  // namespace dodiff
