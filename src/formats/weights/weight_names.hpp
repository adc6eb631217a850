#pragma once

#include <string>
#include <string_view>

#include "dodiff/graph.hpp"
#include "graph/original_names.hpp"

namespace dodiff {

// The names by which a graph's weights are found. weights.hpp says what counts as a weight, and how patterns match.
class WeightNames {
 public:
  explicit WeightNames(const Graph& graph) : graph_(graph), originals_(original_names(graph)) {}

  OriginalName operator[](const Variable& variable) const { return original_name(originals_, variable.name()); }
  // By its own name or its original one.
  bool matches(const Variable& variable, std::string_view pattern) const;
  // All weights, in the order in which they were added.
  Variables weights() const;
  // Throws that the pattern matches no such thing, and shows the names of some `candidates`.
  [[noreturn]] void reject(std::string_view pattern, std::string_view what, const Variables& candidates) const;

 private:
  bool is_named_constant(const Variable& constant) const;

  Graph graph_;
  OriginalNames originals_;
};

}  // namespace dodiff
