// Loops that touch one row of a table in each step, beside the same loops on a table a tenth of the size.
#include "cases.hpp"

namespace dodiff::tools {
namespace {

enum class Touch : std::uint8_t { write, look_up };

std::function<void()> touching(Touch touch, std::int64_t rows, std::int64_t width) {
  const Graph graph;
  const Variable table = graph.parameter("table", Tensor::zeros(float32, {rows, width}));
  const Variable places = graph.placeholder("places", int64, {500});
  const bool writes = touch == Touch::write;
  const ScanResult loop = scan(
      [&](const Variables& c, const Variables& at) -> ScanResult {
        if (writes) return {{dynamic_update_slice(c[0], at[0], tanh(dynamic_slice(c[0], at[0], 1) + 1))}};
        return {{tanh(c[0] + gather(table, at[0]))}};
      },
      {writes ? table : select(table, 0, 0)}, {places});
  const Function function = compile({places}, {writes ? loop.carries[0] : grad(loop.carries[0], table)});
  return [function, at = Tensor::uniform(float64, {500}, 3, 0, 500).cast(int64)] { function(at); };
}

// The second derivative of lookups in a loop that is itself in a loop.
std::function<void()> nested_lookups(std::int64_t rows, std::int64_t width) {
  const Graph graph;
  const Variable table = graph.parameter("table", Tensor::uniform(float32, {rows, width}, 1, -0.1, 0.1));
  const Variable places = graph.placeholder("places", int64, {50, 40});
  const auto look_up = [&](const Variables& c, const Variables& at) -> ScanResult {
    return {{tanh(c[0] + gather(table, at[0]))}};
  };
  const auto sentence = [&](const Variables& c, const Variables& words) -> ScanResult {
    return {scan(look_up, c, words).carries};
  };
  const Variable first = grad(scan(sentence, {select(table, 0, 0)}, {places}).carries[0], table);
  const Function function = compile({places}, {grad(sum(square(first)), table)});
  return [function, at = Tensor::uniform(float64, {50, 40}, 3, 0, 500).cast(int64)] { function(at); };
}

DynamicCase growing(std::string name, const std::function<std::function<void()>(std::int64_t, std::int64_t)>& make) {
  return {std::move(name), "a table of 500 rows, not 5,000",
          [make] { return Contest{.ours = make(5000, 16), .reference = make(500, 16)}; }};
}

}  // namespace

std::vector<DynamicCase> table_cases() {
  return {growing("carry_writes", std::bind_front(touching, Touch::write)),
          growing("lookup_gradient", std::bind_front(touching, Touch::look_up)),
          growing("nested_second_order", nested_lookups)};
}

}  // namespace dodiff::tools
