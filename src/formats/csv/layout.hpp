#pragma once

#include "formats/csv/cells.hpp"

namespace dodiff::csv {

// Where the table lies in a grid.
struct Layout {
  // Empty, or a name for each column.
  std::vector<std::string> header{};
  // Without columns at the end that are empty throughout.
  std::size_t width = 0;
  // The rows of data: not titles, comments or the header, which may be repeated.
  std::vector<std::size_t> rows{};
  // As Table::empty_rows.
  std::vector<std::int64_t> empty_rows{};
};

// A row that has the `wanted` names is the header, whatever it looks like.
Layout find_layout(const Grid& grid, std::optional<bool> has_header, const std::vector<std::string>& wanted = {});

}  // namespace dodiff::csv
