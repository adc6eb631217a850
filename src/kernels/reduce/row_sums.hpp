#pragma once

#include <cstdint>

// Weighted sums of the rows of a matrix, on the calling thread: the inner loops of interpolation.
namespace dodiff::kernels {

// Some rows' numbers, of which a negative one is passed over, and a weight for each. Both lie `step` apart.
template <class T>
struct WeightedRows {
  const std::int64_t* positions;
  const T* weights;
  std::int64_t count;
  std::int64_t step = 1;
};

// The rows of `table`, and `row`, have `length` elements.
template <class T>
struct RowSums {
  // Sets `row` to the weighted sum.
  void (*sum)(const WeightedRows<T>& rows, const T* table, std::int64_t length, T* row);
  // Adds `row` times each weight to its row of the table.
  void (*spread)(const WeightedRows<T>& rows, const T* row, std::int64_t length, T* table);
  // The dot product of two rows.
  T (*dot)(const T* a, const T* b, std::int64_t length);
};

// Those of the instruction set in use.
RowSums<float> row_sums(float /*type*/);
RowSums<double> row_sums(double /*type*/);

}  // namespace dodiff::kernels
