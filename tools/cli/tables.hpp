#pragma once

#include <dodiff/data.hpp>
#include <set>
#include <string>
#include <vector>

// From a data file to the inputs of a model.
namespace dodiff::tools {

struct TableFile {
  std::string path;
  CsvDialect dialect;
  CsvSelection selection;
};

struct Rows {
  // The labels, and the names and numbers of the columns and rows.
  Table table;
  // A tensor for each input, in its shape, but not yet in its element type.
  std::vector<Tensor> features;
  // The places of the model's columns in which --columns has put others, from 0.
  std::set<std::int64_t> new_columns{};
};

// Reads a CSV file. Where the model knows the names of its columns or targets, each goes to its own place, whatever
// the selection's order. Unless `quiet`, notes say what was dropped or renamed.
Rows read_table(const TableFile& file, const Variables& inputs, bool quiet = false);

// The columns of a matrix, cut in order into a tensor for each input.
std::vector<Tensor> cut_for_inputs(const Tensor& features, const Variables& inputs, const std::string& path);

}  // namespace dodiff::tools
