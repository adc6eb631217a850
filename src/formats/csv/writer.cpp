#include "base/elements.hpp"
#include "dodiff/data.hpp"
#include "formats/csv/cells.hpp"
#include "formats/file/file.hpp"
#include "formats/file/gzip.hpp"

namespace dodiff {
namespace {

std::string text_cell(std::string text) {
  if (text.find_first_of("=+-@\t\r") == 0 && !csv::to_number(text, '.')) text.insert(0, "'");
  if (text.find_first_of(",;\t|\"\r\n") == std::string::npos) return text;
  std::string quoted = "\"";
  for (const char letter : text) quoted.append(letter == '"' ? 2 : 1, letter);
  return quoted + '"';
}

std::vector<std::string> cells_of(const CsvColumn& column) {
  std::vector<std::string> cells;
  const DType dtype = column.values.dtype();
  if (!column.classes.empty()) {
    for (const std::int64_t index : column.values.to_vector<std::int64_t>()) {
      if (index < 0 || index >= std::ssize(column.classes)) fail("column \"{}\" has no class {}", column.name, index);
      cells.push_back(text_cell(column.classes[index]));
    }
    return cells;
  }
  const auto write = [&]<class T>(T) {
    for (const T value : column.values.to_vector<T>()) cells.push_back(Text(value).value);
  };
  if (is_floating(dtype)) {
    with_real(computing_type(dtype), write);
  } else if (dtype == uint64) {
    write(std::uint64_t{});
  } else {
    write(std::int64_t{});
  }
  return cells;
}

}  // namespace

std::string to_csv(const std::vector<CsvColumn>& columns, const Sizes& empty_rows) {
  if (columns.empty()) fail("a table needs a column");
  std::vector<std::string> lines(columns[0].values.element_count() + 1);
  for (const CsvColumn& column : columns) {
    const std::vector<std::string> cells = cells_of(column);
    if (cells.size() + 1 != lines.size()) {
      fail(R"(column "{}" has {} values, but "{}" has {})", column.name, cells.size(), columns[0].name,
           lines.size() - 1);
    }
    const std::string_view comma = &column == columns.data() ? "" : ",";
    lines[0].append(comma).append(text_cell(column.name));
    for (std::size_t row = 0; row < cells.size(); ++row) lines[row + 1].append(comma).append(cells[row]);
  }
  // Most readers pass over a blank line, but not over an empty cell in quotes.
  const std::string empty_line = columns.size() == 1 ? R"("")" : std::string(columns.size() - 1, ',');
  std::string text = lines[0] + '\n';
  auto empty = empty_rows.begin();
  auto line = lines.begin() + 1;
  for (std::int64_t row = 0; line != lines.end() || empty != empty_rows.end(); ++row) {
    const bool is_empty = empty != empty_rows.end() && *empty == row;
    if (!is_empty && line == lines.end())
      fail("the empty rows must rise and lie within the table, but one is {}", *empty);
    if (is_empty) ++empty;
    text.append(is_empty ? empty_line : *line++).append("\n");
  }
  return text;
}

void save_csv(const std::vector<CsvColumn>& columns, const FilePath& path, const Sizes& empty_rows) {
  naming_file(path, [&] {
    std::string text = to_csv(columns, empty_rows);
    if (path.has_extension(".gz")) text = gzipped(text);
    write_file(path.string(), {text});
  });
}

}  // namespace dodiff
