// From cells to tensors.
#include <algorithm>
#include <cmath>
#include <iterator>
#include <map>

#include "base/elements.hpp"
#include "dodiff/data.hpp"
#include "formats/csv/classes.hpp"
#include "formats/csv/totals.hpp"
#include "formats/file/file.hpp"
#include "formats/file/gzip.hpp"
#include "formats/file/text.hpp"

namespace dodiff {
namespace csv {
namespace {

std::string text_of(const std::string& path) {
  constexpr std::string_view kWanted = "a CSV file of UTF-8 text";
  constexpr std::size_t kBlock = 1 << 16;
  ZippedFile file(path);
  std::string text = file.read_some(kBlock);
  if (text.starts_with("PK\x03\x04")) fail("it is a zip archive, as workbooks are; export the sheet as \"CSV UTF-8\"");
  const std::string_view format = format_of(text);
  // A table's first name may start as JSON and HTML do.
  const bool may_be_table = format.empty() || (text.find_first_of("<{") == 0 && !text.starts_with("<!") &&
                                               !text.starts_with("<?") && !text.starts_with("{\n"));
  if (!may_be_table) reject_format(text, kWanted);
  // Each block is checked as it comes, since a small gzip file may hold gigabytes of zeros.
  for (std::size_t checked = 0; checked < text.size(); file.append_to(text, kBlock)) {
    if (text.find('\0', checked) != std::string::npos) reject_format(text, kWanted);
    checked = text.size();
  }
  return text;
}

Sizes numbers_of(const Columns& columns) {
  Sizes numbers;
  for (const std::size_t column : columns) numbers.push_back(static_cast<std::int64_t>(column) + 1);
  return numbers;
}

// What the cells of a column hold.
struct Census {
  std::int64_t numbers = 0;
  std::int64_t booleans = 0;
  std::int64_t words = 0;
  bool has_only_bits = true;  // whether every number is 0 or 1

  void count(std::string_view cell) {
    if (is_missing(cell)) return;
    std::optional<double> number = to_number(cell, '.');
    if (!number) number = to_number(cell, ',');
    ++(number ? numbers : to_boolean(cell) ? booleans : words);
    has_only_bits = has_only_bits && (number.value_or(0) == 0 || number == 1.0);
  }
};

class TableReader {
 public:
  TableReader(const Grid& grid, const Layout& layout, const CsvSelection& selection, char decimal)
      : grid_(grid),
        layout_(layout),
        sheet_(grid, layout),
        selection_(selection),
        labels_(sheet_.find(selection.labels)),
        marks_(layout.width, decimal) {
    if (!is_floating(selection.dtype)) fail("its numbers are read as a floating type, not as {}", selection.dtype);
    choose_features();
    has_classes_ = !labels_.empty() && (selection.as_classes || !selection.classes.empty() || is_text(labels_[0]));
    if (has_classes_ && labels_.size() > 1) {
      fail("with classes in {}, there can be no other label", sheet_.named(labels_[0]));
    }
    used_ = features_;
    used_.insert(used_.end(), labels_.begin(), labels_.end());
    if (decimal == 0) find_decimal_marks();
    find_least_width();
    has_numbered_classes_ = has_classes_ && selection.classes.empty() && are_words_mistakes(labels_[0]);
  }

  Table read() {
    Table table;
    std::vector<double> features;
    std::vector<double> targets;
    std::vector<std::size_t> kept;
    const std::optional<SummaryRow> summary = find_summary_row(sheet_, used_, marks_);
    for (const std::size_t row : layout_.rows) {
      const std::string fault = read_row(row, features, targets);
      if (summary && summary->row == row && (fault.empty() || !selection_.drop_incomplete)) fail("{}", summary->cause);
      if (fault.empty()) {
        kept.push_back(row);
        table.row_numbers.push_back(grid_.number(row));
        continue;
      }
      if (!selection_.drop_incomplete) fail("{}", fault);
      if (++table.dropped == std::ssize(layout_.rows)) fail("every row is incomplete; for example, {}", fault);
      features.resize(kept.size() * features_.size());
      targets.resize(has_classes_ ? 0 : kept.size() * labels_.size());
    }
    const auto matrix = [&](std::vector<double>& values, const Columns& columns) {
      const Sizes shape{std::ssize(kept), std::ssize(columns)};
      return values.empty() ? Tensor::zeros(selection_.dtype, shape)
                            : Tensor::borrow(shape, values.data()).cast(selection_.dtype);
    };
    table.features = matrix(features, features_);
    if (has_classes_) {
      const std::size_t column = labels_[0];
      table.classes = selection_.classes;
      read_classes(sheet_, kept,
                   {.column = column, .decimal = decimal_of(column), .doubtful_marks = doubtful_marks(column)}, table);
    } else if (!labels_.empty()) {
      table.labels = matrix(targets, labels_);
    }
    table.columns = sheet_.names_of(features_);
    table.label_columns = sheet_.names_of(labels_);
    if (!std::ranges::all_of(table.columns, is_utf8) || !std::ranges::all_of(table.label_columns, is_utf8)) {
      reject_encoding("the header");
    }
    table.column_numbers = numbers_of(features_);
    table.label_column_numbers = numbers_of(labels_);
    table.empty_rows = layout_.empty_rows;
    return table;
  }

 private:
  std::vector<bool> mask_of(const Columns& columns) const {
    std::vector<bool> mask(layout_.width);
    for (const std::size_t column : columns) mask[column] = true;
    return mask;
  }

  // Calls `visit` with the column and the text of each cell that the rows of data have, from column `first` on.
  template <class Visit>
  void for_each_cell(std::size_t first, const Visit& visit) const {
    for (const std::size_t row : layout_.rows) {
      const Row cells = grid_[row];
      for (std::size_t column = first; column < std::min(cells.size(), layout_.width); ++column)
        visit(column, cells[column]);
    }
  }

  // Every column but the labels, an index, and those that have no name and no value.
  Columns default_features(const std::vector<bool>& is_label) const {
    const std::vector<std::string>& header = layout_.header;
    std::vector<bool> has_value(layout_.width);
    for_each_cell(0, [&](std::size_t column, std::string_view text) {
      if (!text.empty()) has_value[column] = true;
    });
    Columns features;
    for (std::size_t column = 0; column < layout_.width; ++column) {
      const bool is_nameless = header.empty() || header[column].empty();
      // pandas gives that name to an index that it has read as a column.
      const bool is_index = column == 0 && !header.empty() && (is_nameless || header[0] == "Unnamed: 0");
      if (!is_index && !is_label[column] && (!is_nameless || has_value[column])) features.push_back(column);
    }
    return features;
  }

  void choose_features() {
    const std::vector<bool> is_label = mask_of(labels_);
    features_ = selection_.columns.empty() ? default_features(is_label) : sheet_.find(selection_.columns);
    for (const std::size_t column : features_) {
      if (is_label[column]) fail("{} is both a label and a feature", sheet_.named(column));
    }
    const std::vector<bool> is_ignored = mask_of(sheet_.find(selection_.ignore));
    std::erase_if(features_, [&](std::size_t column) { return is_ignored[column]; });
  }

  const Census& census_of(std::size_t column) {
    const auto [entry, is_new] = censuses_.try_emplace(column);
    for (std::size_t index = 0; is_new && index < layout_.rows.size(); ++index)
      entry->second.count(sheet_.cell(layout_.rows[index], column));
    return entry->second;
  }
  bool is_text(std::size_t column) {
    const Census& census = census_of(column);
    const bool booleans_are_words = labels_.size() == 1 && !selection_.booleans_as_numbers;
    return census.words + (booleans_are_words ? census.booleans : -census.booleans) > census.numbers;
  }
  // A stray word among numbers is a mistake, while a common one, such as "3+", is a class.
  bool are_words_mistakes(std::size_t column) {
    const Census& census = census_of(column);
    const std::int64_t words = census.words + census.booleans;
    return words < census.numbers && (words == 1 || 20 * words < census.numbers);
  }

  // Spreadsheets and typists leave out the empty cells at a row's end. Where those could have held numbers, the row
  // may as well have lost a cell before them.
  void find_least_width() {
    const std::size_t first_unused = used_.empty() ? 0 : std::ranges::max(used_) + 1;
    std::vector<Census> censuses(layout_.width);
    for_each_cell(first_unused, [&](std::size_t column, std::string_view text) { censuses[column].count(text); });
    const auto is_spare = [](const Census& census) { return census.words >= census.numbers + census.booleans; };
    for (least_width_ = layout_.width; least_width_ > first_unused && is_spare(censuses[least_width_ - 1]);)
      --least_width_;
  }

  // Gives each column the decimal mark that most of its unambiguous numbers have. A column with no such numbers takes
  // the mark of the other numeric columns. Classes may be codes, so they do not affect other columns.
  void find_decimal_marks() {
    const std::vector<bool> is_used = mask_of(used_);
    Sizes leads(layout_.width);  // of the comma over the point
    for_each_cell(0, [&](std::size_t column, std::string_view text) {
      if (!is_used[column] || std::abs(leads[column]) > 100 || text.find_first_of(".,") == std::string_view::npos)
        return;
      leads[column] += (to_number(text, ',') ? 1 : 0) - (to_number(text, '.') ? 1 : 0);
    });
    const Columns& voters = has_classes_ ? features_ : used_;
    const bool has_commas = std::ranges::any_of(voters, [&](std::size_t column) { return leads[column] > 0; });
    const bool has_points = std::ranges::any_of(voters, [&](std::size_t column) { return leads[column] < 0; });
    doubts_points_ = has_commas || grid_.separator() == ';';
    const char common = has_commas == has_points ? '\0' : has_commas ? ',' : '.';
    for (std::size_t column = 0; column < layout_.width; ++column) {
      marks_[column] = leads[column] == 0 ? common : leads[column] > 0 ? ',' : '.';
    }
  }
  char decimal_of(std::size_t column) const { return marks_[column] == 0 ? '.' : marks_[column]; }
  std::string_view doubtful_marks(std::size_t column) const {
    return marks_[column] != 0 ? "" : doubts_points_ ? ".," : ",";
  }

  // Each returns what is wrong with the row, or nothing.
  std::string read_row(std::size_t row, std::vector<double>& features, std::vector<double>& targets) {
    const Row cells = grid_[row];
    if (cells.size() > layout_.width && !std::ranges::all_of(cells.subspan(layout_.width), &std::string_view::empty)) {
      return message("row {} has {} values, but the table has {} columns", grid_.number(row), cells.size(),
                     layout_.width);
    }
    if (cells.size() < least_width_) {
      return message("{}: the value is missing; the row has {} of {}", sheet_.place(row, cells.size()), cells.size(),
                     layout_.width);
    }
    std::string fault = read_numbers(row, features_, features);
    if (!fault.empty()) return fault;
    if (!has_classes_) return read_numbers(row, labels_, targets);
    const std::string_view label = cells[labels_[0]];
    if (is_missing(label)) return sheet_.place(row, labels_[0]) + ": the label is missing";
    if (!has_numbered_classes_ || is_number(label)) return {};
    return message("{}: {} is not a number, as the other labels are", sheet_.place(row, labels_[0]), shown(label));
  }

  std::string read_numbers(std::size_t row, const Columns& columns, std::vector<double>& values) {
    for (const std::size_t column : columns) {
      const std::string_view text = grid_[row][column];
      std::optional<double> number = to_number(text, decimal_of(column));
      // Among other numbers than 0 and 1, a True is a mistake.
      if (!number && to_boolean(text) && census_of(column).has_only_bits) number = to_boolean(text);
      if (!number) return message("{}: {}", sheet_.place(row, column), cause_of(text, decimal_of(column)));
      if (text.find_first_of(doubtful_marks(column)) != std::string_view::npos) {
        fail("{}: the {} in {} may mark decimals or thousands; name the decimal mark", sheet_.place(row, column),
             text.find(',') == std::string_view::npos ? "point" : "comma", shown(text));
      }
      const auto is_finite = [&]<class T>(T) { return std::isfinite(convert<double>(convert<T>(*number))); };
      if (std::abs(*number) > 6e4 && !with_element(selection_.dtype, is_finite)) {
        return message("{}: {} is too large for {}", sheet_.place(row, column), text, selection_.dtype);
      }
      values.push_back(*number);
    }
    return {};
  }

  static std::string cause_of(std::string_view text, char decimal) {
    if (is_missing(text)) return text.empty() ? "the value is missing" : message("the value is missing ({})", text);
    if (!is_number(text)) return shown(text) + " is not a number";
    return message("{} is not a number with a decimal {}, as the others have", shown(text),
                   decimal == '.' ? "point" : "comma");
  }

  const Grid& grid_;
  const Layout& layout_;
  Sheet sheet_;
  const CsvSelection& selection_;
  Columns labels_;
  Columns features_;
  Columns used_;  // the features and the labels
  std::map<std::size_t, Census> censuses_;
  bool has_classes_ = false;
  bool has_numbered_classes_ = false;
  std::size_t least_width_ = 0;
  std::string marks_;           // each column's decimal mark, or 0 if nothing shows it
  bool doubts_points_ = false;  // the file comes from where 1.234 may be a whole number
};

// The columns that a selection gives by name.
std::vector<std::string> names_in(const CsvSelection& selection) {
  std::vector<std::string> names;
  for (const auto* list : {&selection.labels, &selection.columns, &selection.ignore}) {
    std::ranges::remove_copy_if(*list, std::back_inserter(names), is_number);
  }
  return names;
}

}  // namespace
}  // namespace csv

struct CsvFile::Contents {
  Contents(const FilePath& file, const CsvDialect& given)
      : path(file), dialect(given), grid(csv::text_of(file.string()), dialect.separator) {
    const char decimal = dialect.decimal;
    if (decimal != 0 && decimal != '.' && decimal != ',') fail("the decimal mark must be a point or a comma");
    grid.require_closed_quotes();
    layout = csv::find_layout(grid, dialect.header);
  }

  FilePath path;
  CsvDialect dialect;
  csv::Grid grid;
  csv::Layout layout;
};

CsvFile::CsvFile(const FilePath& path, const CsvDialect& dialect)
    : contents_(naming_file(path, [&] { return std::make_shared<const Contents>(path, dialect); })) {}

std::vector<std::string> CsvFile::header() const { return contents_->layout.header; }

std::int64_t CsvFile::column_count() const { return static_cast<std::int64_t>(contents_->layout.width); }

Sizes CsvFile::find_columns(const std::vector<std::string>& names) const {
  return naming_file(contents_->path, [&] {
    std::vector<std::string> wanted = csv::names_in({.columns = names});
    std::erase(wanted, "");
    const csv::Layout layout = csv::find_layout(contents_->grid, contents_->dialect.header, wanted);
    const csv::Sheet sheet(contents_->grid, layout);
    Sizes numbers(names.size());
    std::ranges::transform(names, numbers.begin(), [&](const std::string& name) { return sheet.number_of(name); });
    return numbers;
  });
}

Table CsvFile::read(const CsvSelection& selection) const {
  return naming_file(contents_->path, [&] {
    const csv::Layout layout = csv::find_layout(contents_->grid, contents_->dialect.header, csv::names_in(selection));
    return csv::TableReader(contents_->grid, layout, selection, contents_->dialect.decimal).read();
  });
}

}  // namespace dodiff
