#include "formats/csv/cells.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include "base/message.hpp"
#include "dodiff/parse.hpp"
#include "formats/file/text.hpp"

namespace dodiff::csv {
namespace {

// With the no-break spaces, the zero-width space and the byte-order mark.
constexpr auto kBlanks = std::to_array<std::string_view>({" ", "\t", "\u00a0", "\u202f", "\u200b", "\ufeff"});

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }
bool ends_row(char letter) { return letter == '\n' || letter == '\r'; }

bool take(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

bool take_blank(std::string_view& text) {
  return std::ranges::any_of(kBlanks, [&](std::string_view blank) { return take(text, blank); });
}

std::string_view take_digits(std::string_view& text) {
  const std::string_view digits = text.substr(0, std::ranges::find_if_not(text, is_digit) - text.begin());
  text.remove_prefix(digits.size());
  return digits;
}

// How well a separator cuts a text: the most rows of one width, and then the share of cells that are numbers.
std::pair<std::size_t, double> separator_fit(const Grid& grid) {
  std::map<std::size_t, std::size_t> rows_of_width;
  std::size_t most = 0;
  double cells = 0;
  double numbers = 0;
  for (std::size_t row = 0; row < grid.size(); ++row) {
    if (grid[row].size() > 1) most = std::max(most, ++rows_of_width[grid[row].size()]);
    cells += static_cast<double>(grid[row].size());
    numbers += static_cast<double>(std::ranges::count_if(grid[row], is_number));
  }
  return {most, most == 0 ? 0 : numbers / cells};
}

// A name, and below it nothing but numbers, whose commas are then decimal marks.
bool is_one_column(const Grid& lines) {
  const auto has_comma = [&](std::size_t row) { return lines[row][0].find(',') != std::string_view::npos; };
  bool has_commas = false;
  for (std::size_t row = 1; row < lines.size(); ++row) {
    if (!to_number(lines[row][0], ',') && !is_missing(lines[row][0])) return false;
    has_commas = has_commas || has_comma(row);
  }
  return has_commas && !has_comma(0);
}

// Commas come late, because decimal commas can make rows of one width too. Blanks must do better than any other.
char find_separator(const std::string& text) {
  const std::string start = text.substr(0, 1U << 20U);
  char best = ',';
  std::pair<std::size_t, double> best_fit;
  for (const char separator : {'\t', ';', '|', ',', ' '}) {
    const Grid grid(start, separator, kSampleRows);
    const auto fit = separator_fit(grid);
    if (separator == ';' && fit.first + best_fit.first == 0 && is_one_column(grid)) return separator;
    if (fit <= best_fit || (separator == ' ' && (2 * best_fit.first >= grid.size() || 2 * fit.first <= grid.size()))) {
      continue;
    }
    best_fit = fit;
    best = separator;
  }
  return best;
}

}  // namespace

Grid::Grid(std::string text, char separator, std::size_t limit) : text_(std::move(text)) {
  std::string_view rest = text_;
  take(rest, "\ufeff");
  // Excel's way to name the separator.
  if (rest.size() > 5 && rest.starts_with("sep=") && ends_row(rest[5])) {
    if (separator == 0) separator = rest[4];
    rest.remove_prefix(5);
  }
  if (separator == 0) separator = find_separator(text_);
  separator_ = separator;
  std::size_t at = text_.size() - rest.size();
  // The end-of-file mark of DOS.
  if (text_.ends_with('\x1a')) text_.pop_back();
  for (std::int64_t row = 1; at < text_.size() && size() < limit; ++row) {
    const bool is_quoted = text_[at] == '"';
    cells_.push_back(read_cell(at, separator, row));
    while (at < text_.size() && !ends_row(text_[at])) cells_.push_back(read_cell(++at, separator, row));
    at += text_.compare(at, 2, "\r\n") == 0 ? 2 : 1;
    if (std::ranges::all_of(Row(cells_).subspan(starts_.back()), &std::string_view::empty)) {
      (cells_.size() > starts_.back() + 1 || is_quoted ? rows_of_empty_cells_ : blank_lines_).push_back(row);
      cells_.resize(starts_.back());
    } else {
      starts_.push_back(cells_.size());
      numbers_.push_back(row);
    }
  }
}

// Leaves `at` on what ends the cell. Quotes are taken out in place.
std::string_view Grid::read_cell(std::size_t& at, char separator, std::int64_t row) {
  const auto separates = [&](char letter) { return letter == separator || (separator == ' ' && letter == '\t'); };
  while (text_[at] == ' ' || (text_[at] == '\t' && separator != '\t')) ++at;
  const std::size_t start = at;
  std::size_t end = at;
  bool quoted = text_[at] == '"';
  for (at += quoted ? 1 : 0; at < text_.size(); ++at) {
    const char letter = text_[at];
    if (!quoted && (separates(letter) || ends_row(letter))) break;
    if (quoted && letter == '"' && text_[at + 1] != '"') {
      quoted = false;
      continue;
    }
    if (quoted && letter == '"') ++at;
    text_[end++] = letter;
  }
  if (quoted) unclosed_row_ = row;
  return trimmed(std::string_view(text_).substr(start, end - start));
}

std::vector<std::int64_t> Grid::blank_rows(bool lines_too) const {
  if (!lines_too) return rows_of_empty_cells_;
  std::vector<std::int64_t> rows(blank_lines_.size() + rows_of_empty_cells_.size());
  std::ranges::merge(blank_lines_, rows_of_empty_cells_, rows.begin());
  return rows;
}

void Grid::require_closed_quotes() const {
  if (unclosed_row_ > 0) fail("row {}: a quote is opened and never closed", unclosed_row_);
}

std::string_view trimmed(std::string_view text) {
  if (text.empty() || (is_digit(text.front()) && is_digit(text.back()))) return text;
  while (take_blank(text)) {
  }
  for (std::size_t size = 0; size != text.size();) {
    size = text.size();
    for (const std::string_view blank : kBlanks) {
      if (text.ends_with(blank)) text.remove_suffix(blank.size());
    }
  }
  return text;
}

std::string folded(std::string_view name) {
  std::string result;
  for (name = trimmed(name); !name.empty();) {
    if (take_blank(name) || take(name, "\n") || take(name, "\r")) {
      if (!result.ends_with(' ')) result += ' ';
      continue;
    }
    result += name.front();
    name.remove_prefix(1);
  }
  return case_folded(result);
}

bool is_missing(std::string_view cell) {
  static constexpr auto kMarks = std::to_array<std::string_view>({"", "na", "n/a", "#n/a", "nan", "null", "?"});
  return cell.size() <= 4 &&
         std::ranges::any_of(kMarks, [&](std::string_view mark) { return equal_in_any_case(cell, mark); });
}

std::string plain_number(std::string_view cell, char decimal) {
  std::string plain;
  if (take(cell, "-") || take(cell, "\u2212")) {
    plain = "-";
  } else {
    take(cell, "+");
  }
  const std::string_view lead = take_digits(cell);
  plain += lead;
  if (!lead.empty() && lead.size() <= 3 && lead[0] != '0') {
    while (!cell.empty() && cell[0] != decimal &&
           (take(cell, decimal == '.' ? "," : ".") || take(cell, "'") || take(cell, "\u2019") || take_blank(cell))) {
      const std::string_view group = take_digits(cell);
      if (group.size() != 3) return {};
      plain += group;
    }
  }
  if (take(cell, {&decimal, 1})) plain.append(".").append(take_digits(cell));
  if (!cell.empty() && cell[0] != 'e' && cell[0] != 'E') return {};
  plain += cell;
  return plain;
}

std::optional<double> to_number(std::string_view cell, char decimal) {
  return parse_double(plain_number(cell, decimal));
}

bool is_number(std::string_view cell) { return to_number(cell, '.') || to_number(cell, ','); }

std::optional<double> to_boolean(std::string_view cell) {
  if (equal_in_any_case(cell, "true")) return 1;
  return equal_in_any_case(cell, "false") ? std::optional(0.0) : std::nullopt;
}

}  // namespace dodiff::csv
