#pragma once

#include <dodiff/tensor.hpp>
#include <optional>

namespace dodiff::tools {

// How far a column's values may be rounded.
struct Rounding {
  // As a share of the column's standard deviation.
  double share = 0;
  // An error up to this size is allowed in any column.
  double allowance = 0;
};

// The first column of `rows` that the floating type `dtype` rounds by more than `limit`, counting a row's elements from
// 0. A constant column is lost only if it overflows.
std::optional<std::int64_t> lost_column(const Tensor& rows, DType dtype, const Rounding& limit);

}  // namespace dodiff::tools
