#include <algorithm>
#include <iterator>
#include <limits>

#include "base/message.hpp"
#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/creation.hpp"
#include "dodiff/ops/indexing.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/shape.hpp"
#include "dodiff/sparse.hpp"
#include "graph/builder.hpp"
#include "graph/nested_nodes.hpp"
#include "transforms/batch.hpp"
#include "transforms/differentiator.hpp"
#include "transforms/sparsity/detection.hpp"
#include "transforms/sparsity/reroll.hpp"

namespace dodiff {
namespace sparsity {
namespace {

void require_countable(const char* role, const Variables& variables) {
  for (const Variable& variable : variables) {
    if (!variable.shape().is_static()) fail("{} must have a static shape, since the pattern depends on it", variable);
  }
  constexpr std::int64_t kMost = std::numeric_limits<std::int32_t>::max() - 1;
  const std::int64_t total = element_total(variables);
  if (total > kMost) fail("the matrix has {} {}, but a pattern has at most {}", total, role, kMost);
}

// A type that holds the values of all the variables.
DType widest_type(const Variables& variables) {
  DType widest = variables.front().dtype();
  for (const Variable& variable : variables) {
    if (variable.dtype() != widest) widest = widest == float64 || variable.dtype() == float64 ? float64 : float32;
  }
  return widest;
}

Variable as_one_vector(const Variables& variables, DType dtype) {
  Variables parts;
  parts.reserve(variables.size());
  for (const Variable& variable : variables) {
    parts.push_back(reshape(cast(variable, dtype), variable.shape().element_count()));
  }
  return parts.size() == 1 ? parts.front() : concatenate(parts);
}

// The functions to differentiate and their arguments.
struct Problem {
  // Replaces the ys and the xs with one vector each, if repeated work in them can be batched.
  bool reroll() {
    const std::optional<Rerolled> rerolled = sparsity::reroll(ys, xs);
    if (!rerolled) return false;
    ys = {rerolled->y};
    xs = {rerolled->x};
    return true;
  }

  // Replaces the ys with the gradients of their weighted sum. No multiplier stands for ones.
  void take_gradients(Variables multipliers) {
    for (std::size_t i = 0; i < ys.size(); ++i) multipliers[i] = direction_for("a multiplier", ys[i], multipliers[i]);
    if (reroll()) multipliers = {as_one_vector(multipliers, ys.front().dtype())};
    is_symmetric = has_symmetric_hessian();
    ys = vjp(ys, xs, multipliers);
    for (std::size_t i = 0; i < xs.size(); ++i) {
      if (!ys[i].shape().is_static()) ys[i] = reshape(ys[i], xs[i].shape());
    }
  }

  Variables ys;
  Variables xs;
  bool is_symmetric = false;

 private:
  static bool is_custom_gradient(const NodeData& node) { return node.is(builtin::custom_gradient); }

  // A custom gradient need not be the gradient of any function. And an x that is computed from another is read by the
  // derivative rules of the nodes between them.
  bool has_symmetric_hessian() const {
    const Region region(ys, xs, {.derivatives_only = true});
    return std::ranges::none_of(region.nodes(), [&](Place place) {
      const NodeData& node = place.graph->nodes[place.id];
      const auto is_x = [&](Id output) { return !region.may_pass({.graph = place.graph, .id = output}); };
      return holds_node(node, is_custom_gradient) || std::ranges::any_of(node.outputs(), is_x);
    });
  }
};

// Checks the arguments, and calls `work` on them. Unless it commits, it leaves the graph as it was.
template <class Work>
auto on_problem(std::string_view function, const OneOrMore& ys, const OneOrMore& xs, const Work& work) {
  if (ys.variables.empty() || xs.variables.empty()) fail("{}: at least one y and one x are needed", function);
  GraphData& graph = Access::graph_of(ys.variables.front());
  require_differentiable(function, graph, ys.variables);
  require_differentiable(function, graph, xs.variables);
  try {
    require_countable("rows", ys.variables);
    require_countable("columns", xs.variables);
    Transaction transaction(graph);
    return work(Problem{.ys = ys.variables, .xs = xs.variables}, transaction);
  } catch (const Error&) {
    rethrow_within(function);
  }
}

Columns part_of(const Columns& pattern, HessianPart part) {
  Columns kept{.row_count = pattern.row_count};
  for (std::int32_t column = 0; column < pattern.count(); ++column) {
    for (const std::int32_t row : pattern[column]) {
      const bool is_left_out = part == HessianPart::lower ? row < column : part == HessianPart::upper && row > column;
      if (!is_left_out) kept.rows.push_back(row);
    }
    kept.end_column();
  }
  return kept;
}

// An entry of a symmetric matrix is zero if its mirror image is.
Columns hessian_pattern(const Problem& problem) {
  Columns found = detect(problem.ys, problem.xs);
  if (!problem.is_symmetric) return found;
  const Columns mirrored = transposed(found);
  Columns both{.row_count = found.row_count};
  for (std::int32_t column = 0; column < found.count(); ++column) {
    std::ranges::set_intersection(found[column], mirrored[column], std::back_inserter(both.rows));
    both.end_column();
  }
  return both;
}

SparsityPattern as_public(const Columns& pattern) {
  return {.rows = pattern.row_count,
          .columns = pattern.count(),
          .column_starts = Tensor({std::ssize(pattern.starts)}, pattern.starts),
          .row_indices = Tensor({std::ssize(pattern.rows)}, pattern.rows)};
}

// The derivative products for all colours, one after another, as a vector. A colour's seed is 1 at its elements.
Variable products_for(const Problem& problem, const Coloring& coloring, bool forward) {
  const Graph graph = problem.xs.front().graph();
  const Variables& seeded = forward ? problem.xs : problem.ys;
  const Variable colors = graph.constant(Tensor({std::ssize(coloring.colors)}, coloring.colors));
  const Variable each_color = expand_dims(cast(arange(graph, coloring.count), int32), 1);
  const Variable seeds = cast(equal(each_color, colors), widest_type(seeded));
  const auto product = [&](const Variables& seed) -> Variables {
    Variables directions;
    std::int64_t first = 0;
    for (const Variable& variable : seeded) {
      const std::int64_t end = first + variable.shape().element_count().size();
      directions.push_back(cast(reshape(slice(seed[0], first, end), variable.shape()), variable.dtype()));
      first = end;
    }
    Variables results = forward ? jvp(problem.ys, problem.xs, directions) : vjp(problem.ys, problem.xs, directions);
    // A loop's derivative may have sizes that only a run tells.
    const Variables& like = forward ? problem.ys : problem.xs;
    for (std::size_t i = 0; i < results.size(); ++i) results[i] = reshape(results[i], like[i].shape());
    return {as_one_vector(results, widest_type(problem.xs))};
  };
  const Batch batch(seeds);
  return reshape(batch.spread(batch.map(product, {seeds}).front()), -1);
}

// `position(row, column)` says where an entry lies among the products.
SparseDerivative recovered(const Problem& problem, const Columns& entries, const Bicoloring& coloring,
                           const std::function<std::int64_t(std::int32_t, std::int32_t)>& position) {
  const Graph graph = problem.xs.front().graph();
  SparseDerivative matrix{.pattern = as_public(entries)};
  if (entries.rows.empty()) {
    matrix.values = full(graph, widest_type(problem.xs), 0, 0);
    return matrix;
  }
  Sizes positions;
  positions.reserve(entries.rows.size());
  for (std::int32_t column = 0; column < entries.count(); ++column) {
    for (const std::int32_t row : entries[column]) positions.push_back(position(row, column));
  }
  Variables products;
  if (coloring.rows.count > 0) products.push_back(products_for(problem, coloring.rows, false));
  if (coloring.columns.count > 0) products.push_back(products_for(problem, coloring.columns, true));
  matrix.values = gather(as_one_vector(products, products.front().dtype()),
                         graph.constant(Tensor({std::ssize(positions)}, positions)));
  matrix.colors = coloring.count();
  return matrix;
}

// Computes `entries`, which are some of those of `pattern`.
SparseDerivative by_bicoloring(const Problem& problem, const Columns& pattern, const Columns& entries,
                               JacobianMode mode) {
  const Bicoloring coloring = color_jacobian(pattern, mode);
  const std::int64_t width = pattern.count();
  const std::int64_t height = pattern.row_count;
  try {
    return recovered(problem, entries, coloring, [&](std::int32_t row, std::int32_t column) {
      if (coloring.is_from_row(row, column)) return (coloring.rows.colors[row] * width) + column;
      return (coloring.rows.count * width) + (coloring.columns.colors[column] * height) + row;
    });
  } catch (const Error&) {
    // Forward mode differentiates each op's backward op, which a user's op need not allow.
    if (mode != JacobianMode::automatic || coloring.columns.count == 0) throw;
    return by_bicoloring(problem, pattern, entries, JacobianMode::reverse);
  }
}

SparseDerivative by_star_coloring(const Problem& problem, const Columns& pattern, const Columns& entries) {
  const Bicoloring coloring{.columns = {}, .rows = color_symmetric(pattern)};
  const std::vector<std::int32_t>& colors = coloring.rows.colors;
  return recovered(problem, entries, coloring, [&](std::int32_t row, std::int32_t column) {
    if (colors[row] < colors[column]) std::swap(row, column);
    return (std::int64_t{colors[column]} * pattern.count()) + row;
  });
}

void require_multipliers(const Problem& problem, const Variables& multipliers) {
  if (multipliers.size() != problem.ys.size()) {
    fail("{} variables need as many multipliers, not {}", problem.ys.size(), multipliers.size());
  }
  Variables given = multipliers;
  std::erase_if(given, [](const Variable& multiplier) { return !multiplier.defined(); });
  require_readable(Access::graph_of(problem.xs.front()), given);
  const Region region(given, problem.xs, {.derivatives_only = true});
  for (const Variable& multiplier : given) {
    if (!region.slot(multiplier)) continue;
    fail("the multiplier {} depends on the xs; multiply y by it instead, or pass it through stop_gradient", multiplier);
  }
}

}  // namespace
}  // namespace sparsity

using sparsity::Problem;

SparsityPattern jacobian_sparsity(const OneOrMore& ys, const OneOrMore& xs) {
  return sparsity::on_problem("jacobian_sparsity", ys, xs, [](Problem problem, Transaction& transaction) {
    problem.reroll();
    SparsityPattern pattern = sparsity::as_public(sparsity::detect(problem.ys, problem.xs));
    transaction.discard();
    return pattern;
  });
}

SparsityPattern hessian_sparsity(const OneOrMore& ys, const OneOrMore& xs, HessianPart part) {
  return sparsity::on_problem("hessian_sparsity", ys, xs, [&](Problem problem, Transaction& transaction) {
    Variables weights;
    for (const Variable& y : problem.ys) weights.push_back(add_placeholder(Access::graph_of(y).innermost(), y.type()));
    problem.take_gradients(weights);
    SparsityPattern pattern = sparsity::as_public(sparsity::part_of(hessian_pattern(problem), part));
    transaction.discard();
    return pattern;
  });
}

SparseDerivative sparse_jacobian(const OneOrMore& ys, const OneOrMore& xs, JacobianMode mode) {
  return sparsity::on_problem("sparse_jacobian", ys, xs, [&](Problem problem, Transaction& transaction) {
    problem.reroll();
    const sparsity::Columns pattern = sparsity::detect(problem.ys, problem.xs);
    SparseDerivative matrix = by_bicoloring(problem, pattern, pattern, mode);
    transaction.keep({matrix.values});
    return matrix;
  });
}

SparseDerivative sparse_hessian(const OneOrMore& ys, const OneOrMore& xs, HessianPart part) {
  return sparse_hessian(ys, xs, Variables(ys.variables.size()), part);
}

SparseDerivative sparse_hessian(const OneOrMore& ys, const OneOrMore& xs, const OneOrMore& multipliers,
                                HessianPart part) {
  return sparsity::on_problem("sparse_hessian", ys, xs, [&](Problem problem, Transaction& transaction) {
    require_multipliers(problem, multipliers.variables);
    problem.take_gradients(multipliers.variables);
    const sparsity::Columns pattern = hessian_pattern(problem);
    const sparsity::Columns entries = sparsity::part_of(pattern, part);
    SparseDerivative matrix = problem.is_symmetric ? by_star_coloring(problem, pattern, entries)
                                                   : by_bicoloring(problem, pattern, entries, JacobianMode::automatic);
    transaction.keep({matrix.values});
    return matrix;
  });
}

}  // namespace dodiff
