#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "dodiff/io.hpp"

// Data sets in files (see docs/data.md). Every save is atomic, and every error names the file.
namespace dodiff {

/// One of NumPy's arrays of strings (types 'U' and 'S').
struct TextArray {
  Sizes shape;
  /// UTF-8, in row-major order.
  std::vector<std::string> values;
};

/// The arrays of a file, by name.
struct Arrays {
  NamedTensors numbers;
  std::map<std::string, TextArray, std::less<>> texts;
  /// Why each other member of an npz file was not read, such as "it holds Python objects, ...".
  std::map<std::string, std::string, std::less<>> skipped;
};

/// Reads an npy, npz or safetensors file, which it tells by the contents. The name of an npy file's array is "".
Arrays load_arrays(const FilePath& path);

/// The numeric arrays of NumPy's archive, compressed or not. Strings, objects and other members are left out.
NamedTensors load_npz(const FilePath& path);
/// Uncompressed, as numpy.savez writes it.
void save_npz(const NamedTensors& tensors, const FilePath& path);

/// What is left out is found from the file.
struct CsvDialect {
  /// A space stands for any run of blanks.
  char separator = 0;
  /// '.' or ','.
  char decimal = 0;
  std::optional<bool> header{};
};

/// A column is given by its name, in any case, or by its number: 1 is the first and -1 the last.
struct CsvSelection {
  /// One column of text, or any number of columns of numbers. True and False are classes in a single column, and
  /// otherwise the numbers 1 and 0.
  std::vector<std::string> labels{};
  /// The features, in this order. By default every column but the labels, `ignore` and a nameless index.
  std::vector<std::string> columns{};
  std::vector<std::string> ignore{};
  /// The floating type of the features, and of labels that are numbers.
  DType dtype = float32;
  /// Makes classes of a label's values even if they are numbers.
  bool as_classes = false;
  /// The classes of an earlier table. Any other label is then an error.
  std::vector<std::string> classes{};
  /// Leaves out a row in which a chosen value is missing or not a number, which is otherwise an error.
  bool drop_incomplete = false;
  /// Reads a single label column of True and False as the numbers 1 and 0, unless classes are asked for.
  bool booleans_as_numbers = false;
};

/// The chosen columns of a CSV file, as tensors.
struct Table {
  /// [rows, columns].
  Tensor features;
  /// int64[rows] for classes, [rows, labels] for numbers, or no tensor.
  Tensor labels;
  /// The features' names, if the file has a header, and their columns' numbers.
  std::vector<std::string> columns;
  Sizes column_numbers;
  /// In rising order, unless they were given.
  std::vector<std::string> classes;
  /// Each row's number in the file, as a spreadsheet shows it.
  Sizes row_numbers;
  /// How many rows `drop_incomplete` left out.
  std::int64_t dropped = 0;
  /// The labels' names, if the file has a header, and their columns' numbers.
  std::vector<std::string> label_columns;
  Sizes label_column_numbers;
  /// The numbers of the rows that have cells but no values, such as ",,,", from the header to the last row of data.
  /// In a table of one column, a blank line is such a row. They are in no tensor, so results that are written beside
  /// the file's rows must be placed by `row_numbers`.
  Sizes empty_rows;
};

/// A table of UTF-8 text, plain or gzipped, cut into cells.
class CsvFile {
 public:
  /// Reads the whole file, and finds its layout.
  explicit CsvFile(const FilePath& path, const CsvDialect& dialect = {});

  /// Empty if it has none.
  std::vector<std::string> header() const;
  std::int64_t column_count() const;
  /// The number, from 1, of the only column of each name, or 0. A name is never taken as a number here.
  Sizes find_columns(const std::vector<std::string>& names) const;
  /// Throws, naming the row and the column, for a chosen value that is missing or not a number, and for a row that
  /// holds the totals of the others.
  Table read(const CsvSelection& selection = {}) const;

 private:
  struct Contents;
  std::shared_ptr<const Contents> contents_;
};

/// Reads a file once, in the dialect that it shows.
inline Table load_csv(const FilePath& path, const CsvSelection& selection = {}) {
  return CsvFile(path).read(selection);
}

struct CsvColumn {
  std::string name{};
  /// A value for each row.
  Tensor values{};
  /// If there are any, each value is an index into them.
  std::vector<std::string> classes{};
};

/// With commas and a header. Numbers read back to the same bits, and text that a spreadsheet would run as a formula
/// gets an apostrophe in front. A row of empty cells is put at each of `empty_rows`, which are rising positions among
/// the written rows; 0 is the first below the header.
std::string to_csv(const std::vector<CsvColumn>& columns, const Sizes& empty_rows = {});
/// Writes that text, gzipped if the name ends in ".gz".
void save_csv(const std::vector<CsvColumn>& columns, const FilePath& path, const Sizes& empty_rows = {});

}  // namespace dodiff
