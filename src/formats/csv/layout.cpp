// The header is told from the data by holding text where the columns hold numbers, and from titles by its width.
#include "formats/csv/layout.hpp"

#include <algorithm>

#include "base/message.hpp"

namespace dodiff::csv {
namespace {

std::size_t filled_cells(Row row) { return row.size() - std::ranges::count(row, std::string_view()); }

std::size_t filled_width(Row row) {
  while (!row.empty() && row.back().empty()) row = row.first(row.size() - 1);
  return row.size();
}

// Judged by the later half of the sample, which titles do not reach.
struct Body {
  std::size_t width = 0;
  std::vector<std::size_t> numeric_columns;

  Body(const Grid& grid, std::size_t sample) {
    std::vector<std::size_t> widths;
    std::vector<std::int64_t> votes;
    for (std::size_t row = sample / 2; row < sample; ++row) {
      widths.push_back(filled_width(grid[row]));
      votes.resize(std::max(votes.size(), widths.back()));
      for (std::size_t column = 0; column < widths.back(); ++column) {
        const std::string_view cell = grid[row][column];
        if (!is_missing(cell)) votes[column] += is_number(cell) ? 2 : -1;
      }
    }
    std::ranges::sort(widths);
    width = widths[widths.size() / 2];
    for (std::size_t column = 0; column < width; ++column) {
      if (votes[column] > 0) numeric_columns.push_back(column);
    }
  }

  std::size_t numbers_in(Row row) const {
    return std::ranges::count_if(numeric_columns,
                                 [&](std::size_t column) { return column < row.size() && is_number(row[column]); });
  }

  bool is_like(Row row) const {
    const std::size_t numbers = numbers_in(row);
    // Such as "Exported,2024".
    const bool is_note = numbers == 1 && row.size() < width && !is_number(row[0]);
    return !is_note && numbers > 0 && 2 * numbers >= numeric_columns.size();
  }
};

// The header that pandas writes for columns that have no names: 0, 1, 2 and so on, with perhaps a name or two.
bool counts_columns(Row row) {
  if (row[0].empty()) row = row.subspan(1);
  std::size_t count = 0;
  while (count < row.size() && row[count] == std::to_string(count)) ++count;
  return count >= 3 && std::ranges::none_of(row.subspan(count), is_number);
}

// NumPy writes its header as a comment.
std::string_view without_hash(std::string_view name) { return name.starts_with("# ") ? trimmed(name.substr(1)) : name; }

}  // namespace

Layout find_layout(const Grid& grid, std::optional<bool> has_header) {
  if (grid.size() == 0) fail("it has no rows");
  const std::size_t sample = std::min(grid.size(), kSampleRows);
  const Body body(grid, sample);
  const auto is_wide = [&](std::size_t row) { return 2 * filled_cells(grid[row]) > body.width; };

  // The header is the fullest row above the data.
  Row names;
  std::size_t header = 0;
  std::size_t first = 0;
  for (; first < sample && !body.is_like(grid[first]); ++first) {
    if (is_wide(first) && filled_cells(grid[first]) > filled_cells(names)) names = grid[header = first];
    if (filled_cells(names) >= body.width && body.numeric_columns.empty()) break;
  }
  if (names.empty() && first < sample && has_header.value_or(counts_columns(grid[first]))) names = grid[header = first];
  if (names.empty()) {
    // A damaged first row is no title.
    while (first > 0 && first < sample && is_number(grid[first - 1][0])) --first;
  } else if (has_header.value_or(true)) {
    first = header + 1;
  } else {
    first = header;
    names = {};
  }

  Layout layout{.width = std::max(filled_width(names), body.width)};
  for (std::size_t row = first; row < grid.size(); ++row) {
    const Row cells = grid[row];
    const bool is_comment = cells[0].starts_with('#') && !body.is_like(cells) && !is_wide(row);
    if (!is_comment && !std::ranges::equal(cells, names)) layout.rows.push_back(row);
  }
  if (layout.rows.empty()) fail("it has no rows of data");
  if (names.empty()) return layout;

  if (names.size() < layout.width) {
    fail("row {}: the header has {} names, but the rows have {} values", grid.number(header), names.size(),
         layout.width);
  }
  layout.header.assign(names.begin(), names.begin() + static_cast<std::ptrdiff_t>(layout.width));
  layout.header[0] = without_hash(names[0]);
  return layout;
}

}  // namespace dodiff::csv
