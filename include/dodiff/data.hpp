#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "dodiff/compiler.h"
#include "dodiff/io.hpp"

/// @file
/// @ingroup files
/// Reads and writes data sets: NumPy archives and CSV tables (see docs/guides/data.md).
///
/// Every save is atomic, and every error message names the file.

namespace dodiff {

/// A NumPy array of strings (type 'U' or 'S').
struct TextArray {
  /// The array's shape.
  Sizes shape;
  /// The strings, as UTF-8, in row-major order.
  std::vector<std::string> values;
};

/// The arrays of a file, by name.
struct Arrays {
  /// The numeric arrays.
  NamedTensors numbers;
  /// The arrays of strings.
  std::map<std::string, TextArray, std::less<>> texts;
  /// The members of an npz file that were not read, each with the reason, such as "it holds Python objects".
  std::map<std::string, std::string, std::less<>> skipped;
};

/// Reads an npy, npz or safetensors file. The format is detected from the contents. The single array of an npy file has
/// an empty name.
DODIFF_API Arrays load_arrays(const FilePath& path);

/// Reads the numeric arrays of an npz file, compressed or not. It skips strings, objects and other members.
DODIFF_API NamedTensors load_npz(const FilePath& path);
/// Writes an uncompressed npz file, as `numpy.savez` does.
DODIFF_API void save_npz(const NamedTensors& tensors, const FilePath& path);

/// The format of a CSV file. Each setting that you leave at its default is detected from the file.
struct CsvDialect {
  /// The character between cells. A space means any run of blanks.
  char separator = 0;
  /// The decimal mark: a point or a comma.
  char decimal = 0;
  /// Whether the file has a header row with the column names.
  std::optional<bool> header{};
};

/// Selects the columns to read from a CSV file. Give a column by its name (case is ignored) or by its number, where 1
/// is the first column and -1 is the last.
struct CsvSelection {
  /// The label columns: one text column, or any number of numeric columns. True and False are read as classes if there
  /// is one label column, and as the numbers 1 and 0 otherwise.
  std::vector<std::string> labels{};
  /// The feature columns, in order. The default is every column except the labels, the columns in `ignore`, and an
  /// index column that has no name.
  std::vector<std::string> columns{};
  /// The columns to leave out of the default features.
  std::vector<std::string> ignore{};
  /// The floating-point type of the features and of numeric labels.
  DType dtype = float32;
  /// Treats the label's values as classes, even if they are numbers.
  bool as_classes = false;
  /// The classes to use, such as those of a table that was read earlier. Any other label is then an error.
  std::vector<std::string> classes{};
  /// Skips each row in which a selected value is missing or is not a number. By default such a row is an error.
  bool drop_incomplete = false;
  /// Reads a single label column of True and False as the numbers 1 and 0, unless the options ask for classes.
  bool booleans_as_numbers = false;
};

/// The selected columns of a CSV file, as tensors.
struct Table {
  /// The features, with shape `[rows, columns]`.
  Tensor features;
  /// The labels: `int64[rows]` for classes, or `[rows, labels]` for numbers. It is undefined if there are no labels.
  Tensor labels;
  /// The names of the feature columns, if the file has a header.
  std::vector<std::string> columns;
  /// The numbers of the feature columns.
  Sizes column_numbers;
  /// The class names. They are in ascending order, unless CsvSelection::classes gave them.
  std::vector<std::string> classes;
  /// The number of each row in the file, as a spreadsheet shows it.
  Sizes row_numbers;
  /// The number of rows that CsvSelection::drop_incomplete skipped.
  std::int64_t dropped = 0;
  /// The names of the label columns, if the file has a header.
  std::vector<std::string> label_columns;
  /// The numbers of the label columns.
  Sizes label_column_numbers;
  /// The numbers of the rows whose cells are all empty, such as ",,,", between the header and the last data row. In a
  /// table with one column, a blank line is such a row. The tensors leave these rows out, so use `row_numbers` to line
  /// up results with the file's rows.
  Sizes empty_rows;
};

/// A CSV file that has been read and split into cells. The file is UTF-8 text, plain or gzipped.
class CsvFile {
 public:
  /// Reads the whole file and detects its format.
  DODIFF_API explicit CsvFile(const FilePath& path, const CsvDialect& dialect = {});

  /// Returns the column names, or an empty list if the file has no header.
  DODIFF_API std::vector<std::string> header() const;
  /// Returns the number of columns.
  DODIFF_API std::int64_t column_count() const;
  /// Returns the column number of each name, counted from 1, or 0 unless exactly one column has that name. This
  /// function never reads a name as a column number.
  DODIFF_API Sizes find_columns(const std::vector<std::string>& names) const;
  /// Converts the selected columns to tensors. Throws if a selected value is missing or is not a number, or if a row
  /// holds the totals of the other rows. The message names the row and the column.
  DODIFF_API Table read(const CsvSelection& selection = {}) const;

 private:
  struct Contents;
  std::shared_ptr<const Contents> contents_;
};

/// Reads the selected columns of a CSV file, and detects the file's format.
inline Table load_csv(const FilePath& path, const CsvSelection& selection = {}) {
  return CsvFile(path).read(selection);
}

/// One column to write to a CSV file.
struct CsvColumn {
  /// The column's name in the header.
  std::string name{};
  /// One value for each row.
  Tensor values{};
  /// If this list is not empty, each value is an index into it, and the class name is written.
  std::vector<std::string> classes{};
};

/// Formats the columns as comma-separated text with a header. Numbers read back with the same bits. Text that a
/// spreadsheet would run as a formula gets a leading apostrophe.
///
/// `empty_rows` lists, in ascending order, the positions in the output where a row of empty cells is inserted. Position
/// 0 is the first row below the header.
DODIFF_API std::string to_csv(const std::vector<CsvColumn>& columns, const Sizes& empty_rows = {});
/// Writes the text of to_csv() to a file. The file is gzipped if its name ends in ".gz".
DODIFF_API void save_csv(const std::vector<CsvColumn>& columns, const FilePath& path, const Sizes& empty_rows = {});

}  // namespace dodiff
