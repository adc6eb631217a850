#pragma once

#include <dodiff/eval.hpp>
#include <string>
#include <vector>

namespace dodiff::tools {

// What a classifier's output means. It is found from the output's values under random probes, so it does not depend on
// the ops with which the model spells a softmax or a sigmoid.
struct Scores {
  // `sample` feeds the inputs with a few rows, for each of which the output has the same number of values. Nothing is
  // added to the graph, but its random state may advance.
  Scores(const Variable& output, const Feeds& sample);

  // Adds the logits to the graph, as [rows, width]. Throws if the output can be neither logits nor probabilities.
  Variable logits() const;
  // With a width of 1, an output above this predicts the second class.
  double threshold() const;
  // The probability of each class, given one row of the output. A width of 1 gives two.
  std::vector<double> probabilities(std::vector<double> row) const;

  enum class Kind : std::uint8_t {
    logits,
    shares,         // of a constant sum in each row, as after a softmax
    probabilities,  // each on its own, as after a sigmoid
  };
  Kind kind = Kind::logits;
  std::int64_t width = 0;
  // The output holds the logarithms of the shares or probabilities.
  bool is_logarithm = false;

 private:
  bool find_logits(const Feeds& sample, std::int64_t rows);
  void find_range(const Feeds& sample, const Tensor& present);

  Variable output_;
  // The variable whose softmax or sigmoid is the output, if there is one.
  Variable source_;
  // It has one value a row for two outputs, which are 1 - sigmoid and sigmoid.
  bool source_is_binary_ = false;
  // Why the output cannot be trained, if it cannot.
  std::string fault_;
};

// `values` as [rows, width].
Variable as_matrix(const Variable& values, std::int64_t width);

}  // namespace dodiff::tools
