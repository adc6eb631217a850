#pragma once

#include <dodiff/data.hpp>
#include <string>
#include <vector>

// Between a CSV file and a model. A trained model keeps the names of its columns and classes as constants that nothing
// reads: "columns/NAME" and "classes/NAME", with "classes/of/NAME" for the variable that predicts the classes.
namespace dodiff::tools {

struct TableFile {
  std::string path;
  CsvDialect dialect;
  CsvSelection selection;
};

// Unless the selection has columns, they are those that the model has kept. Notes rows that were dropped.
Table read_table(const TableFile& file, const Graph& model, const Variables& inputs, bool quiet = false);
// The features, cut in order into a tensor for each input.
std::vector<Tensor> cut_for_inputs(const Table& table, const Variables& inputs, const std::string& path);

// The placeholders from which the outputs are computed, in the graph's order.
Variables placeholders_behind(const Variables& outputs);

// Arrays have no columns, so after them the model's own stay.
void keep_names(const Variable& trained, const Table& table);
std::vector<std::string> kept_classes(const Graph& model);
// The name of the variable that was trained on those classes. Empty if the model has no such variable.
std::string kept_classifier(const Graph& model);

// Whether that op, such as a sigmoid, is the last thing but views that happens to `output`.
bool ends_in(const Variable& output, std::string_view op);
// The variable behind any identities and reshapes.
Variable behind_views(Variable variable);

// Each output's columns, after the predicted class if one of them was trained on classes. Notes if that one is left
// out.
std::vector<CsvColumn> result_columns(const Variables& outputs, const std::vector<Tensor>& results);

}  // namespace dodiff::tools
