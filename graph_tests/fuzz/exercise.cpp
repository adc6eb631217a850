#include "fuzz/exercise.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <iostream>
#include <limits>
#include <new>
#include <optional>

#include "base/message.hpp"
#include "dodiff/compile.hpp"
#include "dodiff/grad.hpp"
#include "dodiff/io.hpp"
#include "fuzz/allowance.hpp"

namespace dodiff::fuzz {
namespace {

using Tensors = std::vector<Tensor>;

struct Outcome {
  bool too_costly = false;
  std::optional<std::string> error{};

  explicit operator bool() const { return !too_costly && !error; }
};

template <class Step>
Outcome attempt(const Step& step) {
  try {
    const Allowance allowance(std::size_t{8} << 20U);
    step();
  } catch (const Error& error) {
    if (!Allowance::was_exceeded()) return {.error = error.what()};
  } catch (const std::bad_alloc&) {
    return {.too_costly = true};
  }
  return {.too_costly = Allowance::was_exceeded()};
}

// Every open size is the same, so that they agree.
TensorType settled(const TensorType& type, std::uint64_t seed) {
  constexpr std::array kOpenSizes{2, 3, 2, 1, 4, 0, 2, 17};
  const Dim open = kOpenSizes.at(seed % kOpenSizes.size());
  Dims dims = type.shape.has_rank() ? type.shape.dims() : Dims((seed >> 8U) % 5, open);
  std::ranges::replace_if(dims, [](Dim dim) { return !dim.is_static(); }, open);
  return {.dtype = type.dtype, .shape = dims};
}

// Integers are mostly valid indices, and reals mostly plain.
Tensor made_up(const TensorType& type, std::uint64_t seed) {
  using Limits = std::numeric_limits<double>;
  constexpr std::array kExtremes{Limits::quiet_NaN(), Limits::infinity(), -Limits::infinity(), 1e19, -3e9, 0.0};
  const Tensor values = Tensor::uniform(float64, type.shape.sizes(), seed, is_floating(type.dtype) ? -2 : 0, 2);
  if ((seed >> 16U) % 8 == 0 && values.element_count() > 0) {
    values.values<double>()[(seed >> 32U) % values.values<double>().size()] =
        kExtremes.at((seed >> 24U) % kExtremes.size());
  }
  return values.cast(type.dtype);
}

bool has_subgraph(const Node& node) {
  return std::ranges::any_of(node.attributes(),
                             [](const auto& entry) { return entry.second.kind() == AttributeKind::subgraph; });
}

void run_both_ways(const Graph& graph, const Variables& outputs, std::uint64_t seed) {
  const auto function = [&](bool optimize) {
    return compile(graph.placeholders(), outputs, {}, {.optimize = optimize, .threads = 1});
  };
  std::vector<TensorType> types;
  for (const Variable& input : graph.placeholders()) types.push_back(settled(input.type(), seed));
  Tensors arguments;
  Tensors expected;
  const Outcome interpreted = attempt([&] {
    for (const TensorType& type : types) arguments.push_back(made_up(type, seed));
    expected = function(false)(arguments);
  });
  // Nothing ends a plan's loop from outside, so one runs only after the interpreter has finished it.
  const bool has_control_flow = std::ranges::any_of(graph.nodes(), has_subgraph);
  if (interpreted.too_costly || (interpreted.error && has_control_flow)) {
    attempt([&] { function(true).describe_plan(types); });
    return;
  }
  Tensors actual;
  const Outcome planned = attempt([&] { actual = function(true)(arguments); });
  // A plan also checks the branch that is not taken.
  if (planned.error && !interpreted.error && !has_control_flow) {
    report_finding(message("only the plan fails: {}", *planned.error));
  }
  if (!planned) return;
  for (std::size_t i = 0; i < expected.size(); ++i) {
    // A size that depends on data may turn on rounding or on a random draw.
    if (actual[i].type() == expected[i].type() || !outputs[i].shape().is_static()) continue;
    report_finding(
        message("{} is {} in a plan, but {} node by node", outputs[i], actual[i].type(), expected[i].type()));
  }
}

void check_round_trip(const Graph& graph) {
  std::string text;
  if (!attempt([&] { text = to_json(graph); })) return;
  try {
    from_json(text);
  } catch (const Error& error) {
    report_finding(message("the saved graph does not load: {}", error.what()));
  }
}

Variables gradients_of(const Graph& graph, const Variables& outputs) {
  const auto is_real = [](const Variable& variable) { return is_floating(variable.dtype()); };
  Variables xs;
  std::ranges::copy_if(graph.placeholders(), std::back_inserter(xs), is_real);
  std::ranges::copy_if(graph.parameters(), std::back_inserter(xs), is_real);
  const auto y = std::ranges::find_if(outputs, is_real);
  return y == outputs.end() ? Variables{} : grad(*y, xs);
}

}  // namespace

void report_finding(std::string_view text) {
  std::cerr << "FINDING: " << text << '\n';
  std::abort();
}

void exercise(const Graph& graph, std::uint64_t seed) {
  check_round_trip(graph);
  const Variables outputs = graph.outputs();
  run_both_ways(graph, outputs, seed);
  Variables gradients;
  attempt([&] { gradients = gradients_of(graph, outputs); });
  if (!gradients.empty()) run_both_ways(graph, gradients, seed);
}

}  // namespace dodiff::fuzz
