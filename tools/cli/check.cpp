#include <fmt/core.h>

#include <algorithm>
#include <dodiff/error.hpp>

#include "commands.hpp"
#include "terminal.hpp"

namespace dodiff::tools {
namespace {

// Adds a value for each placeholder that has none: reals from `low` to 1, and zeros, which are valid as indices.
Feeds with_drawn_values(const Graph& graph, Feeds feeds, std::uint64_t seed, double low) {
  const Variables given = variables_of(feeds);
  const auto size_for = [&](Dim dim) -> std::int64_t {
    if (dim.is_static()) return dim.size();
    for (const Feed& feed : feeds) {
      const Shape shape = feed.variable.shape();
      for (int axis = 0; shape.has_rank() && axis < std::min(shape.rank(), feed.value.rank()); ++axis) {
        if (provably_equal(shape[axis], dim)) return feed.value.shape()[axis];
      }
    }
    return 3;
  };
  for (const Variable& placeholder : graph.placeholders()) {
    if (contains(given, placeholder)) continue;
    const auto [dtype, shape] = placeholder.type();
    if (!shape.has_rank()) throw Error(fmt::format("\"{}\" has no rank, so it needs a value", placeholder.name()));
    Sizes sizes(shape.dims().size());
    std::ranges::transform(shape.dims(), sizes.begin(), size_for);
    feeds.push_back({placeholder, is_floating(dtype) ? Tensor::uniform(dtype, sizes, seed + placeholder.id(), low, 1)
                                                     : Tensor::zeros(dtype, sizes)});
  }
  return feeds;
}

Variables floating(Variables variables) {
  std::erase_if(variables, [](const Variable& variable) { return !is_floating(variable.dtype()); });
  return variables;
}

}  // namespace

void CheckCommand::operator()() const {
  const auto [graph, given] = open_model(model, inputs, {.outputs = of});
  const Variables ys = of.empty() ? floating(graph.outputs()) : outputs_named(graph, of);
  Variables xs = floating(graph.placeholders());
  for (const Variable& parameter : floating(graph.parameters())) xs.push_back(parameter);
  if (!with_respect_to.empty()) xs = outputs_named(graph, with_respect_to);
  if (ys.empty()) throw Error("the model has no floating output; name a variable with --of");
  if (xs.empty()) throw Error("the model has no floating placeholder or parameter; name a variable with --wrt");

  int failures = 0;
  for (const Variable& y : ys) {
    GradientCheck result = check_gradients(y, xs, with_drawn_values(graph, given, check.seed, -1), check);
    // Logarithms and roots are finite only for positive inputs.
    if (result.inconclusive || (result.passed && result.skipped > result.checked)) {
      result = check_gradients(y, xs, with_drawn_values(graph, given, check.seed, 0.1), check);
    }
    print_result("{}: {}\n", y.name(), to_string(result));
    if (result.inconclusive && result.skipped == 0) throw Error("the variables to check have no elements");
    if (result.inconclusive) {
      throw Error(fmt::format("\"{}\" is not finite or not smooth at these inputs; give others", y.name()));
    }
    if (!result) ++failures;
  }
  if (failures > 0) throw Error(fmt::format("the gradients of {} of {} outputs are wrong", failures, ys.size()));
}

}  // namespace dodiff::tools
