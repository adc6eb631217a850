#include "base/elements.hpp"
#include "dodiff/data.hpp"
#include "formats/csv/cells.hpp"
#include "formats/file.hpp"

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
    with_real(is_half(dtype) ? float32 : dtype, write);
  } else if (dtype == uint64) {
    write(std::uint64_t{});
  } else {
    write(std::int64_t{});
  }
  return cells;
}

}  // namespace

std::string to_csv(const std::vector<CsvColumn>& columns) {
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
  return join(lines, "\n") + '\n';
}

void save_csv(const std::vector<CsvColumn>& columns, const FilePath& path) {
  naming_file(path, [&] { write_file(path.string(), {to_csv(columns)}); });
}

}  // namespace dodiff
