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

DynamicCase growing(std::string name, Touch touch) {
  return {std::move(name), "a table of 500 rows, not 5,000",
          [touch] { return Contest{.ours = touching(touch, 5000, 16), .reference = touching(touch, 500, 16)}; }};
}

}  // namespace

std::vector<DynamicCase> table_cases() {
  return {growing("carry_writes", Touch::write), growing("lookup_gradient", Touch::look_up)};
}

}  // namespace dodiff::tools
