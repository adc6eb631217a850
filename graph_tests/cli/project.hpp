#pragma once

#include <functional>
#include <string>
#include <vector>

#include "cli/program.hpp"
#include "dodiff/graph.hpp"

namespace dodiff::testing {

inline const std::string kProgram = "'" + program_path("dodiff") + "'";
inline const std::string kClassify =
    "train model.json --data data.csv --label kind --columns a,b --loss cross_entropy --standardize ";

// A folder to run the command in. In its data.csv, `size` is 3 a - b / 100 + 5, and `kind` says on which side of a line
// (a, b) lies.
struct TableProject {
  TableProject();

  // The model has the input "x" and the output "y".
  void save_model(const std::string& name, const std::function<Variable(const Variable&)>& build,
                  const Shape& input = {"batch", 2}) const;
  // A classifier in model.json. A noisy one has batch norm and dropout.
  void save_network(std::int64_t width, bool noisy) const;

  Outcome succeeds(const std::string& arguments, const std::string& program = kProgram) const;
  void fails(int code, const std::string& arguments, const std::string& cause,
             const std::string& program = kProgram) const;
  // The only result of `dodiff run` with these arguments.
  std::vector<double> predictions(const std::string& arguments) const;

  // A model's parameters and state.
  std::vector<Tensor> weights(const std::string& name) const;

  ScratchFolder folder;
};

}  // namespace dodiff::testing
