#include "kernels/conv/convolution.hpp"

#include <array>
#include <cmath>
#include <limits>

#include "kernels/conv/methods.hpp"
#include "kernels/conv/packed_weights.hpp"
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

TEST_CASE("convolutions with narrow groups are exact") {
  Draws draws(4);
  for (int done = 0; done < 120; ++done) {
    const std::int64_t width = draws.among({1, 1, 1, 2, 4, 8});
    const std::int64_t groups = width == 1 ? draws.among({3, 16, 24, 40}) : draws.among({2, 3, 4});
    const std::int64_t kernel = draws.among({2, 3, 3, 3, 5, 5, 7});
    const std::int64_t stride = draws.between(1, 2);
    const auto axis = [&](const Sizes& inputs) {
      const std::int64_t pad = draws.among({0, kernel / 2, kernel / 2});
      return with_output(
          {.input = draws.among(inputs), .kernel = kernel, .stride = stride, .pad_before = pad, .pad_after = pad});
    };
    const std::int64_t channels = groups * width;
    check_convolution(
        draws,
        {{draws.between(1, 2), channels, true, {WindowAxis{}, axis({3, 6}), axis({7, 8, 18, 35})}}, channels, groups});
  }
  // Rows are cut into segments, and the gradient has several runs in a block.
  const WindowAxis line = with_output({.input = 9000, .kernel = 3, .pad_before = 1, .pad_after = 1});
  check_convolution(draws, {{1, 2, true, {WindowAxis{}, WindowAxis{}, line}}, 2, 2});
}

// The three float32 results of one method, in the order of a Triple. Weights are packed in advance.
std::array<std::vector<float>, 3> results_of(const Convolution& convolution, const Triple& given, bool by_winograd) {
  const std::array in{converted<float>(given[0]), converted<float>(given[1]), converted<float>(given[2])};
  const auto image = [&](bool transposed) {
    const kernels::PackedWeights form(float32, convolution, transposed);
    const Kernel pack = form.pack_kernel();
    const auto packed =
        CheckedCall<float>(pack, static_cast<std::size_t>(form.size()), 0).result(in[1].data(), nullptr);
    const Kernel kernel =
        by_winograd ? winograd_kernel(convolution, transposed) : direct_kernel(float32, convolution, transposed);
    return CheckedCall<float>(kernel, in[transposed ? 0 : 2].size(), convolution.result(transposed).channels)
        .result(in[transposed ? 2 : 0].data(), packed.data());
  };
  const Kernel gradient =
      by_winograd ? winograd_gradient_kernel(convolution) : direct_gradient_kernel(float32, convolution);
  return {image(true), CheckedCall<float>(gradient, in[1].size(), 0).result(in[0].data(), in[2].data()), image(false)};
}

Convolution three_by_three(const Sizes& image, std::int64_t inputs, std::int64_t outputs, std::int64_t pad = 1) {
  const auto axis = [&](std::int64_t size) {
    return with_output({.input = size, .kernel = 3, .pad_before = pad, .pad_after = pad});
  };
  return {{image[0], inputs, true, {image[1] == 1 ? WindowAxis{} : axis(image[1]), axis(image[2]), axis(image[3])}},
          outputs,
          1};
}

// Numbers of float32 that use all their bits, around a mean.
Triple real_operands(const Convolution& convolution, double mean) {
  Draws draws(5);
  const std::int64_t weights = convolution.output_channels * convolution.window.channels * convolution.window.taps();
  Triple given{draws.values(convolution.input().elements()), draws.values(weights),
               draws.values(convolution.output().elements())};
  for (std::vector<double>& values : given) {
    for (double& value : values)
      value = static_cast<float>(mean + static_cast<double>(draws.between(-99999, 99999)) / 7e4);
  }
  return given;
}

TEST_CASE("Winograd's method has at most ten times the direct method's error") {
  const Convolution convolution =
      GENERATE(three_by_three({1, 1, 14, 14}, 64, 64), three_by_three({2, 1, 7, 5}, 160, 80),
               three_by_three({5, 1, 27, 30}, 16, 32), three_by_three({2, 4, 6, 9}, 32, 16),
               three_by_three({3, 1, 11, 8}, 48, 16, 0), three_by_three({1, 1, 4, 9}, 16, 16, 3));
  const double mean = GENERATE(0.0, 2.0);
  const Triple given = real_operands(convolution, mean);
  const Triple exact = plain_convolutions(convolution, given);
  for_each_instruction_set([&] {
    const auto direct = results_of(convolution, given, false);
    const auto transformed = results_of(convolution, given, true);
    for (std::size_t i = 0; i < exact.size(); ++i) {
      // The largest error, and the root of the sum of squares.
      const auto errors = [&](const std::vector<float>& results) {
        std::array<double, 2> found{};
        for (std::size_t j = 0; j < results.size(); ++j) {
          const double error = std::abs(results[j] - exact[i][j]);
          found = {std::max(found[0], error), std::hypot(found[1], error)};
        }
        return found;
      };
      CAPTURE(convolution.window.channels, convolution.output_channels, mean, i);
      CHECK(transformed[i] != direct[i]);
      CHECK(errors(transformed[i])[0] <= 10 * errors(direct[i])[0]);
      CHECK(errors(transformed[i])[1] <= 10 * errors(direct[i])[1]);
    }
  });
}

TEST_CASE("Winograd's kernels use the direct method for an operand that is not finite, or has an outlier") {
  using Limits = std::numeric_limits<double>;
  const Convolution convolution = three_by_three({2, 1, 13, 12}, 32, 16);
  const std::size_t operand = GENERATE(0, 1, 2);
  const double value = GENERATE(Limits::infinity(), Limits::quiet_NaN(), 3e38, 1e9);
  // A large weight is in the sums of all positions anyway.
  if (operand == 1 && value == 1e9) return;
  Triple given = real_operands(convolution, 0);
  given[operand][given[operand].size() / 3] = value;
  const auto agree = [](float a, float b) { return a == b || (std::isnan(a) && std::isnan(b)); };
  for_each_instruction_set([&] {
    const auto direct = results_of(convolution, given, false);
    const auto transformed = results_of(convolution, given, true);
    for (std::size_t i = 0; i < direct.size(); ++i) {
      if (i != operand) CHECK(std::ranges::equal(transformed[i], direct[i], agree));
    }
  });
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
