#pragma once

#include "dodiff/data.hpp"
#include "formats/csv/sheet.hpp"

namespace dodiff::csv {

struct LabelColumn {
  std::size_t column = 0;
  char decimal = '.';
  // The marks that may stand for decimals or for thousands, since nothing shows which.
  std::string_view doubtful_marks{};
};

// Sets the table's labels to the classes of these rows. The classes are the table's, or if it has none, those found.
void read_classes(const Sheet& sheet, const std::vector<std::size_t>& rows, const LabelColumn& labels, Table& table);

}  // namespace dodiff::csv
