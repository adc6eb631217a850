#include <cmath>
#include <complex>
#include <numbers>

#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/fft.hpp"
#include "dodiff/ops/shape.hpp"
#include "ops/table/op_table.hpp"
#include "ops/table/verdicts.hpp"
#include "support/catch.hpp"
#include "support/close.hpp"
#include "support/instruction_sets.hpp"

namespace dodiff::testing {
namespace {

// The transform of [lines, length, 2], by its definition.
Tensor slow_transform(const Tensor& x) {
  const std::int64_t length = x.shape()[1];
  std::vector<std::complex<double>> roots;
  roots.reserve(static_cast<std::size_t>(length));
  for (std::int64_t k = 0; k < length; ++k)
    roots.push_back(std::polar(1.0, -2 * std::numbers::pi * static_cast<double>(k) / static_cast<double>(length)));
  return tabulate(x.shape(), [&](const Sizes& index) {
    const double* line = x.data<double>() + index[0] * length * 2;
    std::complex<double> total;
    for (std::int64_t j = 0; j < length; ++j)
      total += std::complex(line[2 * j], line[2 * j + 1]) * roots[j * index[1] % length];
    return index[2] == 0 ? total.real() : total.imag();
  });
}

TEST_CASE("Fourier transforms of any length, along either axis, on each instruction set", "[fft]") {
  const std::int64_t length = GENERATE(1, 2, 13, 60, 64, 97, 151, 320);
  const std::int64_t lines = GENERATE(1, 3, 19);
  CAPTURE(length, lines);
  const Tensor signal = reals({lines, length, 2});
  const Tensor expected = slow_transform(signal);
  for_each_instruction_set([&] {
    for (const auto& [dtype, tolerance] : {std::pair{float64, 1e-12}, {float32, 2e-5}}) {
      const Graph graph;
      const Variable x = graph.constant(signal.cast(dtype));
      CHECK(close(eval(fft(x)), expected.cast(dtype), tolerance));
      CHECK(same(transpose(fft(transpose(x, {1, 0, 2}), {.axes = 0}), {1, 0, 2}), fft(x), tolerance));
      CHECK(same(ifft(fft(x, {.norm = FftNorm::ortho}), {.norm = FftNorm::ortho}), x, tolerance));
      const Variable reals = select(x, 2, 0);
      CHECK(same(rfft(reals), slice(fft(stack({reals, reals * 0}, 2)), 0, length / 2 + 1, 1), tolerance));
      CHECK(same(irfft(rfft(reals), {.lengths = length}), reals, tolerance));
    }
  });
}

TEST_CASE("a long Fourier transform of a prime length finds its one frequency", "[fft]") {
  constexpr std::int64_t kLength = 100003;
  const Graph graph;
  const Variable wave = graph.constant(tabulate({kLength}, [](const Sizes& i) {
    return std::cos(2 * std::numbers::pi * static_cast<double>(i[0] * 777 % kLength) / kLength);
  }));
  const Tensor spike = tabulate({kLength / 2 + 1, 2}, [](const Sizes& i) { return i == Sizes{777, 0} ? 0.5 : 0; });
  CHECK(close(eval(rfft(wave, {.norm = FftNorm::forward})), spike, 1e-13));
  CHECK_THROWS_WITH(fft(expand_dims(wave, 0)), says("last axis of size 2"));
  CHECK_THROWS_WITH(rfft(wave, {.lengths = -1}), says("negative"));
}

}  // namespace
}  // namespace dodiff::testing
