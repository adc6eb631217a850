#pragma once

#include <dodiff/graph.hpp>
#include <optional>
#include <string>
#include <vector>

namespace dodiff::tools {

// What a trained model keeps of its table, in its metadata (see docs/reference/file-format.md).
struct TableNames {
  explicit TableNames(const Graph& model);
  // Replaces these entries of the model's metadata, and leaves the others.
  void store_in(const Graph& model) const;

  // The variable that was trained, or an empty name.
  const std::string& trained() const { return classifier.empty() ? regressor : classifier; }

  struct Column {
    // Empty if it had no name of its own.
    std::string name;
    // In the training table, from 1; or 0 if that is not known.
    std::int64_t number = 0;
  };
  // In the order in which they fill the inputs.
  std::vector<Column> columns;
  // The names of the label columns.
  std::vector<std::string> targets;
  std::vector<std::string> classes;
  // The variable that scores the classes, or the one that predicts the targets. Empty if the model lacks it.
  std::string classifier;
  std::string regressor;
  // A classifier with one score predicts the second class above this.
  std::optional<double> threshold;
};

}  // namespace dodiff::tools
