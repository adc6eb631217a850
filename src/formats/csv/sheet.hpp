#pragma once

#include <unordered_map>

#include "formats/csv/layout.hpp"

namespace dodiff::csv {

using Columns = std::vector<std::size_t>;

// A table's cells by row and column, and the columns' names. Rows are those of the grid.
class Sheet {
 public:
  Sheet(const Grid& grid, const Layout& layout);

  const Grid& grid() const { return grid_; }
  const Layout& layout() const { return layout_; }
  // Empty beyond the end of a short row.
  std::string_view cell(std::size_t row, std::size_t column) const {
    return column < grid_[row].size() ? grid_[row][column] : "";
  }

  // The columns of these names or numbers. Throws if one is missing or in doubt.
  Columns find(const std::vector<std::string>& names) const;
  // The number, from 1, of the only column of that name, or 0.
  std::int64_t number_of(const std::string& name) const;
  // Empty if there is no header.
  std::vector<std::string> names_of(const Columns& columns) const;

  // For messages.
  std::string named(std::size_t column) const;
  std::string place(std::size_t row, std::size_t column) const;

 private:
  std::size_t find_one(const std::string& name) const;

  const Grid& grid_;
  const Layout& layout_;
  std::unordered_map<std::string, Columns> by_name_;
  std::unordered_map<std::string, Columns> by_folded_name_;
};

// A cell as a message quotes it.
std::string shown(std::string_view cell);
// Throws that `what` is not UTF-8.
[[noreturn]] void reject_encoding(std::string_view what);

}  // namespace dodiff::csv
