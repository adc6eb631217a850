#include "transforms/sparsity/detection.hpp"

#include <limits>

#include "base/sizes.hpp"
#include "graph/builder.hpp"
#include "transforms/differentiator.hpp"
#include "transforms/sparsity/analysis.hpp"

namespace dodiff::sparsity {

std::int64_t element_total(const Variables& variables) {
  std::int64_t total = 0;
  for (const Variable& variable : variables) total += variable.shape().element_count().size();
  return total;
}

Columns detect(const Variables& ys, const Variables& xs) {
  Columns pattern{.row_count = static_cast<std::int32_t>(element_total(ys))};
  GraphData& graph = Access::graph_of(xs.front()).innermost();
  Transaction transaction(graph);
  Analysis analysis;
  Variables cotangents;
  std::vector<Dependence> rows;
  std::int64_t first = 0;
  for (const Variable& y : ys) {
    const Sizes sizes = y.shape().sizes();
    cotangents.push_back(add_placeholder(graph, y.type()));
    rows.push_back({.array = analysis.arrays.numbered(first, product(sizes)), .extent = sizes});
    first += product(sizes);
  }
  const Gradients gradients = backpropagate(ys, xs, cotangents);

  // The xs are inputs too, so that their values count as unknown even if constants decide them.
  Ids inputs = ids_in(graph, cotangents);
  for (const Variable& x : xs) inputs.push_back(localize(graph, x));
  Ids outputs;
  for (const Variable& gradient : gradients) {
    if (gradient.defined()) outputs.push_back(localize(graph, gradient));
  }
  const SubgraphData product_function(graph.shared_from_this(), inputs, std::move(outputs));
  const std::vector<Dependence> found =
      Frame(analysis, product_function, std::vector<LazyValue>(inputs.size())).run(rows);

  std::vector<Set> columns;
  std::int64_t entries = 0;
  for (std::size_t i = 0, next = 0; i < xs.size(); ++i) {
    const Sizes sizes = xs[i].shape().sizes();
    const SetArray array = gradients[i].defined() ? analysis.fitted(found[next++], sizes) : SetArray();
    for (std::int64_t element = 0, count = product(sizes); element < count; ++element) {
      columns.push_back(analysis.arrays.at(array, element));
      entries += analysis.arrays.sets.size(columns.back());
    }
  }
  constexpr std::int64_t kMostEntries = std::numeric_limits<std::int32_t>::max();
  if (entries > kMostEntries) {
    fail("the matrix has {} entries that can be non-zero, but a pattern holds at most {}", entries, kMostEntries);
  }
  pattern.rows.reserve(entries);
  for (const Set column : columns) {
    analysis.arrays.sets.list(column, pattern.rows);
    pattern.end_column();
  }
  transaction.discard();
  return pattern;
}

}  // namespace dodiff::sparsity
