#include "formats/csv/sheet.hpp"

#include <algorithm>
#include <cmath>

#include "base/message.hpp"
#include "dodiff/io.hpp"
#include "formats/file/text.hpp"
#include "formats/report/figures.hpp"

namespace dodiff::csv {

Sheet::Sheet(const Grid& grid, const Layout& layout) : grid_(grid), layout_(layout) {
  for (std::size_t column = 0; column < layout.header.size(); ++column) {
    by_name_[layout.header[column]].push_back(column);
    by_folded_name_[folded(layout.header[column])].push_back(column);
  }
}

Columns Sheet::find(const std::vector<std::string>& names) const {
  Columns columns;
  for (const std::string& name : names) columns.push_back(find_one(name));
  return columns;
}

std::int64_t Sheet::number_of(const std::string& name) const {
  const auto number = [](const Columns& found) {
    return found.size() == 1 ? static_cast<std::int64_t>(found[0]) + 1 : 0;
  };
  if (name.empty()) return 0;
  if (const auto found = by_name_.find(name); found != by_name_.end()) return number(found->second);
  const auto found = by_folded_name_.find(folded(name));
  return found == by_folded_name_.end() ? 0 : number(found->second);
}

std::size_t Sheet::find_one(const std::string& name) const {
  const auto the_only = [&](const Columns& found) {
    if (found.size() > 1) fail("{} and {} have one name; give a number instead", named(found[0]), named(found[1]));
    return found[0];
  };
  if (const auto found = by_name_.find(name); found != by_name_.end()) return the_only(found->second);
  if (const auto found = by_folded_name_.find(folded(name)); found != by_folded_name_.end())
    return the_only(found->second);

  const auto width = static_cast<double>(layout_.width);
  if (const std::optional<double> number = to_number(trimmed(name), '.'); number && *number == std::floor(*number)) {
    if (*number == 0 || std::abs(*number) > width) fail("it has no column {}; they count from 1 to {}", name, width);
    return static_cast<std::size_t>(*number > 0 ? *number - 1 : width + *number);
  }
  const std::vector<std::string>& header = layout_.header;
  if (header.empty()) fail("it has no header, so no column \"{}\"; give a number from 1 to {}", name, width);
  if (!std::ranges::all_of(header, is_utf8)) reject_encoding(message("it has no column \"{}\", and its header", name));
  const std::string nearest = suggestion(name, header);
  std::vector<std::string> listed(header.begin(), header.begin() + std::min<std::ptrdiff_t>(std::ssize(header), 30));
  for (std::string& each : listed) each = shown(each);
  if (listed.size() < header.size()) listed.emplace_back("...");
  fail("it has no column \"{}\"{}", name, nearest.empty() ? "; its columns are " + join(listed) : nearest);
}

std::vector<std::string> Sheet::names_of(const Columns& columns) const {
  std::vector<std::string> names;
  if (layout_.header.empty()) return names;
  for (const std::size_t column : columns) names.push_back(layout_.header[column]);
  return names;
}

std::string Sheet::named(std::size_t column) const {
  if (layout_.header.empty() || layout_.header[column].empty()) return message("column {}", column + 1);
  return message("column {} ({})", column + 1, shown(layout_.header[column]));
}

std::string Sheet::place(std::size_t row, std::size_t column) const {
  return message("row {}, {}", grid_.number(row), named(column));
}

std::string shown(std::string_view cell) { return message("\"{}\"", printable(shortened(cell, 60))); }

void reject_encoding(std::string_view what) { fail("{} is not UTF-8; save the file as \"CSV UTF-8\"", what); }

}  // namespace dodiff::csv
