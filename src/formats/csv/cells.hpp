#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

// From a table's text to its cells, and from a cell to its meaning.
namespace dodiff::csv {

// Cells have no quotes, and no blanks at either end.
using Row = std::span<const std::string_view>;

// The rows of a text that are not blank.
class Grid {
 public:
  // Reads the first `limit` rows. If `separator` is 0, it picks the one that gives the most rows the same width.
  Grid(std::string text, char separator, std::size_t limit = -1);
  Grid(const Grid&) = delete;
  Grid& operator=(const Grid&) = delete;

  char separator() const { return separator_; }
  std::size_t size() const { return numbers_.size(); }
  Row operator[](std::size_t row) const { return Row(cells_).subspan(starts_[row], starts_[row + 1] - starts_[row]); }
  // Counted from 1, blank rows included.
  std::int64_t number(std::size_t row) const { return numbers_[row]; }
  // The numbers of the blank rows. Without `lines_too`, only of those that have separators or quotes.
  std::vector<std::int64_t> blank_rows(bool lines_too) const;
  // Throws if a quote is never closed, and so has swallowed the rest of the text.
  void require_closed_quotes() const;

 private:
  std::string_view read_cell(std::size_t& at, char separator, std::int64_t row);

  std::string text_;
  char separator_ = 0;
  std::vector<std::string_view> cells_;
  std::vector<std::size_t> starts_{0};
  std::vector<std::int64_t> numbers_;
  std::vector<std::int64_t> blank_lines_;
  std::vector<std::int64_t> rows_of_empty_cells_;
  std::int64_t unclosed_row_ = 0;
};

// So many rows are looked at to find a file's layout.
inline constexpr std::size_t kSampleRows = 200;

std::string_view trimmed(std::string_view text);
// Case-folded, with one space for each run of blanks.
std::string folded(std::string_view name);

// Empty, "NA", "NaN" and the like.
bool is_missing(std::string_view cell);
// A finite number with this decimal mark. Its whole part may be cut into threes by the other mark, by spaces or by
// apostrophes.
std::optional<double> to_number(std::string_view cell, char decimal);
// Returns whether the cell is a number with either decimal mark.
bool is_number(std::string_view cell);
// The cell with a decimal point and no marks of thousands, or nothing if it cannot be a number.
std::string plain_number(std::string_view cell, char decimal);
// 1 for "True" and 0 for "False", in any case.
std::optional<double> to_boolean(std::string_view cell);

}  // namespace dodiff::csv
