#pragma once

#include <sstream>
#include <string>

#include "compiler/model.hpp"

// Checks that a plan's loops touch only some rows of a large table.
namespace dodiff::testing {

// No other size in a test has these digits.
inline constexpr std::int64_t kTableRows = 997;

// A model with a table, and the positions that its steps visit.
struct TableModel : Model {
  // With `is_named`, the number of rows is known only when the model runs.
  explicit TableModel(bool is_named = false) {
    values.push_back(Tensor::uniform(float64, {kTableRows, 8}, 1, -0.5, 0.5));
    table = inputs.emplace_back(graph.placeholder("table", float64, {is_named ? Dim("rows") : Dim(kTableRows), 8}));
  }

  // They repeat, and some count from the end.
  Variable positions(const Sizes& sizes) {
    values.push_back(Tensor::uniform(float64, sizes, values.size() + 1, -4, 5).cast(int64));
    return inputs.emplace_back(graph.placeholder("", int64, sizes));
  }

  Variable table;
};

// How many whole tables fit in a plan's arena.
inline std::size_t tables_in_arena(const std::string& plan) {
  return std::stoull(plan.substr(plan.find(", ") + 2)) / (kTableRows * 8 * sizeof(double));
}

// The steps inside loops that read or write every element of a table. A copy counts unless it only hands a carry on.
inline std::string dense_steps(const std::string& plan) {
  std::string dense;
  std::istringstream lines(plan);
  for (std::string line; std::getline(lines, line);) {
    const bool has_table = line.find(std::to_string(kTableRows)) != std::string::npos ||
                           line.find(std::to_string(kTableRows * 8)) != std::string::npos;
    if (!line.starts_with("      ") || !has_table || line.ends_with("of arena")) continue;
    std::string number;
    std::string op;
    std::istringstream(line) >> number >> op;
    const bool is_sparse = op.starts_with("gather") || op.starts_with("scatter") || op == "scan" ||
                           op == "while_loop" || op == "cond" || op == "copy";
    if (!is_sparse) dense += line + "\n";
  }
  return dense;
}

}  // namespace dodiff::testing
