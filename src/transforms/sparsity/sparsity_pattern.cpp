#include <algorithm>

#include "base/message.hpp"
#include "dodiff/ops/creation.hpp"
#include "dodiff/ops/indexing.hpp"
#include "dodiff/ops/shape.hpp"
#include "dodiff/sparse.hpp"
#include "graph/builder.hpp"

namespace dodiff {
namespace {

// The entries [first, second) of a column. The arrays are public, so they may hold anything.
std::pair<std::int32_t, std::int32_t> entries_of(const SparsityPattern& pattern, std::int64_t column) {
  if (pattern.column_starts.element_count() != pattern.columns + 1) {
    fail("a pattern of {} columns cannot have the column starts {}", pattern.columns, pattern.column_starts.type());
  }
  const auto* const starts = pattern.column_starts.data<std::int32_t>() + column;
  if (starts[0] < 0 || starts[0] > starts[1] || starts[1] > pattern.nonzeros()) {
    fail("column {} of a pattern with {} entries cannot go from {} to {}", column, pattern.nonzeros(), starts[0],
         starts[1]);
  }
  return {starts[0], starts[1]};
}

}  // namespace

Tensor SparsityPattern::column_indices() const {
  Tensor indices = Tensor::zeros(int32, {nonzeros()});
  for (std::int32_t column = 0; column < columns; ++column) {
    const auto [first, end] = entries_of(*this, column);
    std::fill(indices.data<std::int32_t>() + first, indices.data<std::int32_t>() + end, column);
  }
  return indices;
}

bool SparsityPattern::contains(std::int64_t row, std::int64_t column) const {
  if (row < 0 || row >= rows || column < 0 || column >= columns) {
    fail(ErrorKind::out_of_range, "a pattern of {} rows and {} columns has no entry ({}, {})", rows, columns, row,
         column);
  }
  const auto [first, end] = entries_of(*this, column);
  return std::binary_search(row_indices.data<std::int32_t>() + first, row_indices.data<std::int32_t>() + end, row);
}

Variable to_dense(const SparseDerivative& matrix) {
  const SparsityPattern& pattern = matrix.pattern;
  if (provably_different(matrix.values.shape(), {pattern.nonzeros()})) {
    fail("to_dense: the pattern has {} entries, but the values are {}", pattern.nonzeros(), matrix.values);
  }
  const Tensor positions = pattern.column_indices().cast(int64);
  const std::int32_t* row = pattern.row_indices.data<std::int32_t>();
  for (std::int64_t& position : positions.values<std::int64_t>()) position += *row++ * pattern.columns;
  const Graph graph = matrix.values.graph();
  Transaction transaction(Access::data(graph));
  const Variable zeros = full(graph, matrix.values.dtype(), pattern.rows * pattern.columns, 0);
  Variable dense =
      reshape(scatter_add(zeros, graph.constant(positions), matrix.values), {pattern.rows, pattern.columns});
  transaction.commit();
  return dense;
}

}  // namespace dodiff
