#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "dodiff/io.hpp"

// Data sets in files (see docs/data.md). Every save is atomic, and every error names the file.
namespace dodiff {

/// NumPy's archive of arrays, compressed or not.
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
  /// One column of text, or any number of columns of numbers.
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
};

/// A table of UTF-8 text, cut into cells.
class CsvFile {
 public:
  /// Reads the whole file, and finds its layout.
  explicit CsvFile(const FilePath& path, const CsvDialect& dialect = {});

  /// Empty if it has none.
  std::vector<std::string> header() const;
  std::int64_t column_count() const;
  /// Throws, naming the row and the column, for a chosen value that is missing or not a number.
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
/// gets an apostrophe in front.
std::string to_csv(const std::vector<CsvColumn>& columns);
/// Writes that text.
void save_csv(const std::vector<CsvColumn>& columns, const FilePath& path);

}  // namespace dodiff
