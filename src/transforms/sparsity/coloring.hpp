#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "dodiff/grad.hpp"

// Finds groups of columns or rows that one derivative product computes together.
namespace dodiff::sparsity {

// A pattern as the list of rows of each column, in increasing order.
struct Columns {
  std::int32_t row_count = 0;
  std::vector<std::int32_t> starts{0};
  std::vector<std::int32_t> rows{};

  std::int32_t count() const { return static_cast<std::int32_t>(starts.size() - 1); }
  std::int32_t length(std::int32_t column) const { return starts[column + 1] - starts[column]; }
  std::span<const std::int32_t> operator[](std::int32_t column) const {
    return std::span(rows).subspan(starts[column], length(column));
  }
  // Ends a column with the rows that were appended since the last one.
  void end_column() { starts.push_back(static_cast<std::int32_t>(rows.size())); }
};

Columns transposed(const Columns& pattern);

inline constexpr std::int32_t kNoColor = -1;

struct Coloring {
  // kNoColor for what no product needs to include.
  std::vector<std::int32_t> colors{};
  std::int32_t count = 0;
};

// Each colour of the columns is one forward product, and each colour of the rows is one reverse product.
struct Bicoloring {
  Coloring columns;
  Coloring rows;
  // If true, an entry in a coloured row comes from that row's product, and any other from its column's. If false, it is
  // the other way round.
  bool rows_first = true;

  std::int32_t count() const { return columns.count + rows.count; }
  bool is_from_row(std::int32_t row, std::int32_t column) const {
    return rows_first ? rows.colors[row] != kNoColor : columns.colors[column] == kNoColor;
  }
};

// Colours the columns, or the rows, or the long rows and the columns of the others, or the reverse of that: whichever
// takes the fewest colours that the mode allows.
Bicoloring color_jacobian(const Columns& pattern, JacobianMode mode);

// A star colouring of a symmetric pattern. Of an entry's row and column, let i be the one with the higher colour, and j
// the other. Then j is the only column of its colour in row i, so the product for that colour has the entry at i.
Coloring color_symmetric(const Columns& pattern);

}  // namespace dodiff::sparsity
