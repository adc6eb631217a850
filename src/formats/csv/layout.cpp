// The header is told from the data by holding text where the columns hold numbers, and from titles by its width.
#include "formats/csv/layout.hpp"

#include <algorithm>
#include <tuple>
#include <unordered_set>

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
  // Without the empty cells at a row's end, and with them.
  std::size_t width = 0;
  std::size_t padded_width = 0;
  std::vector<std::size_t> numeric_columns;
  // Whether each column holds True and False. Elsewhere those are words, and may be names.
  std::vector<bool> is_boolean;

  Body(const Grid& grid, std::size_t sample) {
    std::vector<std::size_t> widths;
    std::vector<std::int64_t> votes;
    std::vector<std::int64_t> boolean_votes;
    for (std::size_t row = sample / 2; row < sample; ++row) {
      widths.push_back(filled_width(grid[row]));
      votes.resize(std::max(votes.size(), widths.back()));
      boolean_votes.resize(votes.size());
      for (std::size_t column = 0; column < widths.back(); ++column) {
        const std::string_view cell = grid[row][column];
        if (is_missing(cell)) continue;
        votes[column] += is_number(cell) ? 2 : -1;
        boolean_votes[column] += to_boolean(cell) ? 1 : -1;
      }
    }
    std::ranges::sort(widths);
    width = widths[widths.size() / 2];
    padded_width = grid[(sample / 2 + sample) / 2].size();
    for (std::size_t column = 0; column < width; ++column) {
      is_boolean.push_back(boolean_votes[column] > 0);
      if (votes[column] > 0 || is_boolean[column]) numeric_columns.push_back(column);
    }
  }

  bool has_number(Row row, std::size_t column) const {
    return column < row.size() && (is_number(row[column]) || (is_boolean[column] && to_boolean(row[column])));
  }

  std::size_t numbers_in(Row row) const {
    return std::ranges::count_if(numeric_columns, [&](std::size_t column) { return has_number(row, column); });
  }

  bool has_words_for_numbers(Row row) const {
    const auto is_word = [&](std::size_t column) {
      return column < row.size() && !is_missing(row[column]) && !has_number(row, column);
    };
    return numeric_columns.empty() || std::ranges::any_of(numeric_columns, is_word);
  }

  bool is_wide(Row row) const { return 2 * filled_cells(row) > width; }

  bool is_like(Row row) const {
    const std::size_t numbers = numbers_in(row);
    // Such as "Exported,2024".
    const bool is_note = numbers == 1 && row.size() < width && !is_number(row[0]);
    return !is_note && numbers > 0 && 2 * numbers >= numeric_columns.size();
  }

  bool is_complete(Row row) const { return numbers_in(row) == numeric_columns.size() && filled_cells(row) >= width; }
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

std::unordered_set<std::string> folded_names(Row row) {
  std::unordered_set<std::string> names;
  for (const std::string_view cell : row) names.insert(folded(without_hash(cell)));
  return names;
}

// What the next row repeats is a label, not a name.
bool has_names(Row row, Row next, const std::vector<std::string>& wanted) {
  if (wanted.empty()) return false;
  const std::unordered_set<std::string> names = folded_names(row);
  const std::unordered_set<std::string> below = folded_names(next);
  return std::ranges::all_of(wanted, [&](const std::string& name) {
    const std::string key = folded(name);
    return names.contains(key) && !below.contains(key);
  });
}

// Picks the header among the rows above the data. It prefers a row that has the wanted names, and then the fullest row
// of words that is as wide as the data. If two rows fit equally, the second is taken to hold units, unless a blank row
// separates them.
std::optional<std::size_t> find_header_row(const Grid& grid, const Body& body, const std::vector<std::string>& wanted) {
  std::optional<std::size_t> header;
  std::tuple<bool, bool, std::size_t> best;
  for (std::size_t row = 0; row < std::min(grid.size(), kSampleRows); ++row) {
    const Row cells = grid[row];
    const Row next = row + 1 < grid.size() ? grid[row + 1] : Row();
    const bool is_named = has_names(cells, next, wanted);
    if (body.is_wide(cells) && (is_named || (!body.is_like(cells) && body.has_words_for_numbers(cells)))) {
      const std::tuple fit{is_named, cells.size() == body.padded_width || filled_width(cells) == body.width,
                           filled_cells(cells)};
      const bool follows_title = header && *header + 1 == row && grid.number(row) > grid.number(*header) + 1;
      if (!header || fit > best || (fit == best && follows_title && !std::ranges::any_of(cells, is_number))) {
        header = row;
        best = fit;
      }
    }
    // A note such as "Exported,2024," may look like an incomplete row.
    if (body.is_complete(cells) || (body.is_like(cells) && filled_cells(cells) > 2)) break;
  }
  return header;
}

std::size_t first_data_row(const Grid& grid, const Body& body) {
  const std::size_t sample = std::min(grid.size(), kSampleRows);
  std::size_t first = 0;
  while (first < sample && !body.is_like(grid[first])) ++first;
  // A damaged first row is not a title.
  const auto is_damaged = [&](Row row) {
    return is_number(row[0]) || (body.is_wide(row) && !body.has_words_for_numbers(row));
  };
  while (first > 0 && first < sample && is_damaged(grid[first - 1])) --first;
  return first;
}

}  // namespace

Layout find_layout(const Grid& grid, std::optional<bool> has_header, const std::vector<std::string>& wanted) {
  if (grid.size() == 0) fail("it has no rows");
  const Body body(grid, std::min(grid.size(), kSampleRows));
  std::optional<std::size_t> header = find_header_row(grid, body, wanted);
  std::size_t first = header ? *header : first_data_row(grid, body);
  if (first < grid.size() && has_header.value_or(header || counts_columns(grid[first]))) {
    header = first++;
  } else {
    header.reset();
  }
  const Row names = header ? grid[*header] : Row();

  Layout layout{.width = std::max(filled_width(names), body.width)};
  for (std::size_t row = first; row < grid.size(); ++row) {
    const Row cells = grid[row];
    const bool is_comment = cells[0].starts_with('#') && !body.is_like(cells) && !body.is_wide(cells);
    if (!is_comment && !std::ranges::equal(cells, names)) layout.rows.push_back(row);
  }
  if (layout.rows.empty()) fail("it has no rows of data");
  const std::int64_t above = first == 0 ? 0 : grid.number(first - 1);
  layout.empty_rows = grid.blank_rows(layout.width == 1);
  std::erase_if(layout.empty_rows,
                [&](std::int64_t row) { return row < above || row > grid.number(layout.rows.back()); });
  if (!header) return layout;

  if (names.size() < layout.width) {
    fail("row {}: the header has {} names, but the rows have {} values{}", grid.number(*header), names.size(),
         layout.width, names.size() + 1 == layout.width ? "; in R, write it with row.names = FALSE" : "");
  }
  layout.header.assign(names.begin(), names.begin() + static_cast<std::ptrdiff_t>(layout.width));
  layout.header[0] = without_hash(names[0]);
  return layout;
}

}  // namespace dodiff::csv
