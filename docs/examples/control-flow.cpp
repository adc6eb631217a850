// The code of docs/guides/control-flow.md. It fails unless each piece gives what the page says, and prints the page's
// figures for memory.
#include <cmath>
#include <dodiff/dodiff.hpp>
#include <iostream>

namespace dd = dodiff;

namespace {

bool gives(const dd::Variable& y, const dd::Feeds& feeds, double expected) {
  const auto value = dd::eval(y, feeds).item<double>();
  std::cout << value << '\n';
  return std::abs(value - expected) < 1e-12;
}

bool branch_and_loop() {
  const dd::Graph g;
  const auto x = g.placeholder("x", dd::float64, {});
  const auto y = dd::cond(x > 0, [&] { return log(x); }, [&] { return -x; });

  const auto root =
      dd::while_loop([&](const dd::Variables& c) { return abs(c[0] * c[0] - x) > 1e-14; },
                     [&](const dd::Variables& c) { return dd::Variables{(c[0] + x / c[0]) / 2}; }, {x})[0];
  const auto slope = dd::grad(root, x);  // 0.25 where x is 4

  const auto [end, iterates, count] =
      dd::while_loop([&](const dd::Variables& c) { return abs(c[0] * c[0] - x) > 1e-14; },
                     [&](const dd::Variables& c) -> dd::ScanResult {
                       const auto next = (c[0] + x / c[0]) / 2;
                       return {.carries = {next}, .outputs = {next}};
                     },
                     {x}, {.max_iterations = 20});

  const auto bins = g.placeholder("bins", dd::int64, {"samples"});
  const auto tally = [&](const dd::Variables& c, const dd::Variables& at) -> dd::ScanResult {
    return {.carries = {scatter(c[0], at[0], gather(c[0], at[0]) + 1)}};
  };
  const auto histogram = dd::scan(tally, {full(g, dd::int64, {100000}, 0)}, {bins}).carries[0];

  const auto rounded =
      dd::custom_gradient([](const dd::Variables& in) { return dd::Variables{round(in[0])}; },
                          [](auto& /*in*/, auto& /*results*/, auto& cotangents) { return cotangents; }, {x})[0];

  const dd::Feeds four{{x, dd::Tensor::scalar(4.0)}};
  return gives(dd::grad(y, x), {{x, dd::Tensor::scalar(0.0)}}, -1) && gives(slope, four, 0.25) &&
         gives(select(iterates[0], 0, 0), four, 2.5) && gives(end[0], four, 2) && gives(count, four, 5) &&
         gives(select(histogram, 0, 7), {{bins, dd::Tensor({3}, dd::Sizes{7, 2, 7})}}, 2) &&
         gives(dd::grad(square(rounded), x), {{x, dd::Tensor::scalar(2.8)}}, 6);
}

double megabytes(const dd::Variable& input, const dd::Variable& y, const dd::Variables& xs, const dd::Sizes& sizes) {
  return static_cast<double>(dd::compile({input}, dd::grad(square(y), xs)).peak_memory({{dd::float32, sizes}})) / 1e6;
}

double recurrent_layer(const dd::ScanOptions& options) {
  const dd::Graph g;
  const auto xs = g.placeholder("xs", dd::float32, {"time", "batch", 8});
  const auto u = g.parameter("u", dd::Tensor::normal(dd::float32, {8, 256}, 1, 0, 0.3));
  const auto w = g.parameter("w", dd::Tensor::normal(dd::float32, {256, 256}, 2, 0, 0.05));
  const auto cell = [&](const dd::Variables& carries, const dd::Variables& slices) -> dd::ScanResult {
    const auto h = tanh(matmul(slices[0], u) + matmul(carries[0], w));
    return {.carries = {h}, .outputs = {h}};
  };
  const auto [last, all] = dd::scan(cell, {full(g, dd::float32, {"batch", 256}, 0)}, {xs}, options);
  return megabytes(xs, last[0], {u, w}, {2500, 64, 8});
}

double deep_network(bool checkpointed) {
  const dd::Graph g;
  const auto x = g.placeholder("x", dd::float32, {"batch", 256});
  const auto block = [&](dd::Variables h) {
    for (int layer = 0; layer < 8; ++layer)
      h[0] = tanh(matmul(h[0], g.parameter("", dd::Tensor::zeros(dd::float32, {256, 256}))));
    return h;
  };
  dd::Variables h{x};
  for (int i = 0; i < 8; ++i) {
    if (checkpointed) {
      h = dd::checkpoint(block, h);
    } else {
      h = block(h);
    }
  }
  return megabytes(x, h[0], g.parameters(), {4096, 256});
}

bool saves_memory(const char* what, double plain, double checkpointed) {
  std::cout << what << ": " << plain << " MB, and with checkpoints " << checkpointed << " MB\n";
  return 2 * checkpointed < plain;
}

}  // namespace

int main() {
  const bool right = branch_and_loop();
  const bool loop_saves = saves_memory("recurrent layer", recurrent_layer({}), recurrent_layer({.checkpoint = true}));
  return right && loop_saves && saves_memory("deep network", deep_network(false), deep_network(true)) ? 0 : 1;
}
