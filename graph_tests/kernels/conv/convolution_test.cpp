#include "kernels/conv/convolution.hpp"

#include <array>

#include "kernels/gemm/product_checks.hpp"

namespace dodiff::testing {
namespace {

using kernels::Convolution;
using kernels::WindowAxis;

// The input position that a tap of an output position reads, or -1 for padding. Both count through a whole batch.
std::int64_t input_position(const kernels::Window& window, std::int64_t output, std::int64_t tap) {
  std::int64_t position = 0;
  std::int64_t stride = 1;
  for (const WindowAxis& axis : {window.width(), window.height(), window.depth()}) {
    const std::int64_t index =
        (output % axis.output * axis.stride) + (tap % axis.kernel * axis.dilation) - axis.pad_before;
    if (index < 0 || index >= axis.input) return -1;
    position += index * stride;
    stride *= axis.input;
    output /= axis.output;
    tap /= axis.kernel;
  }
  return position + (output * stride);
}

// An input, weights and an output.
using Triple = std::array<std::vector<double>, 3>;

// Each of the three from the other two.
Triple plain_convolutions(const Convolution& convolution, const Triple& given) {
  const kernels::Window& window = convolution.window;
  Triple results = given;
  for (std::vector<double>& result : results) std::ranges::fill(result, 0);
  const std::int64_t inputs = window.channels / convolution.groups;
  const std::int64_t outputs = convolution.output_channels;
  const std::int64_t taps = window.taps();
  const auto [x, w, y] = std::array{given[0].data(), given[1].data(), given[2].data()};
  const auto [dx, dw, dy] = std::array{results[0].data(), results[1].data(), results[2].data()};
  for (std::int64_t pair = 0; pair < window.batch * window.output_positions() * taps; ++pair) {
    const std::int64_t position = input_position(window, pair / taps, pair % taps);
    for (std::int64_t o = 0; position >= 0 && o < outputs; ++o) {
      const std::int64_t k = (pair / taps * outputs) + o;
      std::int64_t i = (position * window.channels) + (o / (outputs / convolution.groups) * inputs);
      std::int64_t j = (o * inputs * taps) + (pair % taps);
      for (std::int64_t c = 0; c < inputs; ++c, ++i, j += taps) {
        dx[i] += w[j] * y[k];
        dw[j] += x[i] * y[k];
        dy[k] += x[i] * w[j];
      }
    }
  }
  return results;
}

void check_convolution(Draws& draws, const Convolution& convolution) {
  const kernels::Window& window = convolution.window;
  std::vector<Sizes> axes;
  axes.reserve(window.axes.size());
  for (const WindowAxis& axis : window.axes) {
    axes.push_back({axis.input, axis.output, axis.kernel, axis.stride, axis.dilation, axis.pad_before});
  }
  CAPTURE(window.batch, window.channels, convolution.output_channels, convolution.groups, axes);
  const Triple given{draws.values(window.batch * window.input_positions() * window.channels),
                     draws.values(convolution.output_channels * window.channels / convolution.groups * window.taps()),
                     draws.values(window.batch * window.output_positions() * convolution.output_channels)};
  const Triple expected = plain_convolutions(convolution, given);
  for_each_real_and_instruction_set([&]<class T>(T) {
    const auto agrees = [&](const Kernel& kernel, std::size_t first, std::size_t second, std::int64_t columns) {
      const std::vector<T> wanted = converted<T>(expected[3 - first - second]);
      return CheckedCall<T>(kernel, wanted.size(), columns)
                 .result(converted<T>(given[first]).data(), converted<T>(given[second]).data()) == wanted;
    };
    REQUIRE(agrees(conv_kernel(dtype_of<T>, convolution), 0, 1, convolution.output_channels));
    REQUIRE(agrees(conv_transpose_kernel(dtype_of<T>, convolution), 2, 1, window.channels));
    REQUIRE(agrees(conv_weight_gradient_kernel(dtype_of<T>, convolution), 0, 2, 0));
  });
}

WindowAxis with_output(WindowAxis axis) {
  axis.input = std::max(axis.input, axis.span() - axis.pad_before - axis.pad_after);
  axis.output = ((axis.input + axis.pad_before + axis.pad_after - axis.span()) / axis.stride) + 1;
  return axis;
}

TEST_CASE("convolution and its adjoints are exact for random geometries") {
  Draws draws(1);
  for (int done = 0; done < 250;) {
    const std::int64_t groups = draws.among({1, 1, 1, 2, 3, 16, 37});
    const Sizes widths = groups > 3 ? Sizes{1, 1, 1, 2, 4} : Sizes{1, 2, 3, 8, 17, 32, 64, 70};
    Convolution convolution{
        .window = {.batch = draws.among({1, 2, 5}), .channels = groups * draws.among(widths), .channels_last = true},
        .output_channels = groups * draws.among(widths),
        .groups = groups};
    kernels::Window& window = convolution.window;
    const bool padded = draws.between(0, 3) > 0;
    for (auto i = static_cast<std::size_t>(draws.between(0, 2)); i < 3; ++i) {
      window.axes[i] = with_output({.input = draws.among({1, 2, 5, 8, 13, 40}),
                                    .kernel = draws.among({1, 2, 3, 3, 4}),
                                    .stride = draws.among({1, 1, 1, 2, 2, 3, 6}),
                                    .dilation = draws.among({1, 1, 1, 2, 3, 9}),
                                    .pad_before = padded ? draws.among({0, 1, 1, 2, 7}) : 0,
                                    .pad_after = padded ? draws.among({0, 1, 1, 3}) : 0});
    }
    const std::int64_t images =
        (window.input_positions() * window.channels) + (window.output_positions() * convolution.output_channels);
    const std::int64_t terms =
        window.output_positions() * window.taps() * convolution.output_channels * window.channels / groups;
    if (window.batch * (terms + (30 * images)) > 800'000) continue;
    check_convolution(draws, convolution);
    ++done;
  }
}

TEST_CASE("convolution and its adjoints are exact when the work is cut into blocks") {
  Draws draws(2);
  const auto square = [](std::int64_t size, std::int64_t stride) {
    const WindowAxis axis =
        with_output({.input = size, .kernel = 3, .stride = stride, .pad_before = 1, .pad_after = 1});
    return std::array{WindowAxis{}, axis, axis};
  };
  check_convolution(draws, {{6, 1, true, square(28, 1)}, 20, 1});
  check_convolution(draws, {{1, 130, true, square(5, 1)}, 150, 1});
  check_convolution(draws, {{1, 128, true, square(6, 2)}, 256, 4});
  check_convolution(draws, {{2, 9, true, square(51, 2)}, 24, 1});
  check_convolution(draws, {{3, 20, true, square(33, 1)}, 20, 20});
  check_convolution(draws, {{2, 12, true, square(33, 2)}, 24, 12});
}

TEST_CASE("the largest strides, dilations and pads take no more memory than small ones") {
  Draws draws(3);
  constexpr std::int64_t kHuge = 2'147'483'647;
  const WindowAxis strided = with_output({.input = 3, .kernel = 2, .stride = kHuge, .pad_before = kHuge});
  const WindowAxis dilated = with_output({.input = 3, .kernel = 2, .dilation = kHuge, .pad_after = kHuge});
  check_convolution(draws, {{2, 3, true, {strided, dilated, strided}}, 2, 1});
  check_convolution(draws, {{2, 3, true, {dilated, dilated, dilated}}, 2, 1});
}

}  // namespace
}  // namespace dodiff::testing
