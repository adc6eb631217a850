#pragma once

#include "formats/csv/sheet.hpp"

namespace dodiff::csv {

// A row that sums up the others, and so is not data.
struct SummaryRow {
  std::size_t row = 0;
  std::string cause{};
};

// Looks at the first row and the last three, and finds one only where chance is not a likely explanation. The `used`
// columns are looked at first. `marks` has each column's decimal mark, or 0 for a point.
std::optional<SummaryRow> find_summary_row(const Sheet& sheet, const Columns& used, std::string_view marks);

}  // namespace dodiff::csv
