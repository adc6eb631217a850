#pragma once

#include <cstdint>

#include "dodiff/dtype.hpp"
#include "dodiff/kernel.hpp"

// A scatter with many updates for each row, done as a sparse matrix product. The updates are first grouped by their
// rows, and then each row is summed by one thread, in the order of the indices.
namespace dodiff::kernels {

// From `count` indices into `rows` rows to three lists. The second has the numbers 0 to count - 1, stably sorted
// by their indices. The first has where each row's group starts in it, and then `count`. Both are int64. The
// third says for each row whether its group has any member.
Kernel group_indices(DType index_dtype, std::int64_t count, std::int64_t rows);

struct GroupSums {
  enum class Weighting : std::uint8_t {
    none,
    product,
    chain,  // a product that is 0 if either factor is
  };

  DType dtype;  // float32 or float64
  DType index_dtype;
  std::int64_t rows;
  std::int64_t terms;
  std::int64_t table_rows;
  std::int64_t width;
  // Whether the base is one element, which every sum starts from.
  bool has_one_base = false;
  Weighting weighting = Weighting::none;
  // A term has a weight for each of this many equal parts of its row.
  std::int64_t parts = 1;
};

// From a base, the groups' starts, a table, each term's row of the table and any weights, to the base plus the sum of
// each group's terms.
Kernel sum_groups(const GroupSums& sums);

}  // namespace dodiff::kernels
