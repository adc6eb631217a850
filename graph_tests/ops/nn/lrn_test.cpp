#include <limits>

#include "dodiff/dodiff.hpp"
#include "ops/nn/lrn_reference.hpp"
#include "ops/support/non_finite.hpp"
#include "support/catch.hpp"
#include "support/close.hpp"
#include "support/instruction_sets.hpp"

namespace dodiff::testing {
namespace {

Tensor row(const std::vector<double>& values) { return {{std::ssize(values)}, values}; }

void check_against_reference(const Tensor& x, const LrnOptions& options) {
  CAPTURE(x.shape(), options.axis, options.radius, options.beta);
  const Tensor gradient = Tensor::normal(x.dtype(), x.shape(), 1);
  const LrnResults expected = reference_lrn(x, gradient, options);
  const double tolerance = x.dtype() == float32 ? 5e-6 : 1e-13;
  for_each_instruction_set([&] {
    CHECK(close(run_op("lrn", {x}, lrn_attributes(options))[0], expected.y.cast(x.dtype()), tolerance));
    CHECK(close(run_op("lrn_bp", {x, gradient}, lrn_attributes(options))[0], expected.x_gradient.cast(x.dtype()),
                tolerance));
  });
}

TEST_CASE("lrn and lrn_bp match plain loops along every axis") {
  constexpr std::array kBetas{0.5, 0.75, 1.0, 0.3, -0.4, 0.0, 2.0};
  constexpr std::array kRadii{2, 0, 1, 5, 40};
  std::size_t trial = 0;
  for (const Sizes& shape : {Sizes{1}, Sizes{3, 37, 5}, Sizes{70, 301}, Sizes{2, 5, 6, 11}, Sizes{90, 1, 16}}) {
    for (std::int64_t axis = 0; axis < std::ssize(shape); ++axis) {
      for (const DType dtype : {float32, float64}) {
        ++trial;
        check_against_reference(Tensor::normal(dtype, shape, trial, 0, 2), {.radius = kRadii[trial % kRadii.size()],
                                                                            .bias = 1.5,
                                                                            .alpha = 0.1,
                                                                            .beta = kBetas[trial % kBetas.size()],
                                                                            .axis = axis,
                                                                            .even = trial % 3 == 0});
      }
    }
  }
}

TEST_CASE("a NaN or an infinity reaches only the windows that hold it") {
  const Tensor x = Tensor::normal(float64, {9, 35}, 3);
  x.data<double>()[34] = kNaN;
  x.data<double>()[5 * 35] = -kInfinity;
  for (const std::int64_t axis : {0, 1}) {
    for (const double beta : {0.75, 0.6}) check_against_reference(x, {.radius = 1, .beta = beta, .axis = axis});
  }
}

TEST_CASE("a zero gradient hides a NaN from lrn_bp") {
  const Tensor result = run_op("lrn_bp", {row({kNaN, 1, 0, 0}), row({0, 0, 0, 3})}, {{"radius", 1}})[0];
  CHECK(close(result, row({0, 0, 0, 3})));
}

TEST_CASE("an even window has its extra channel above") {
  Graph graph;
  const Variable x = graph.constant(row({3, 4}));
  CHECK(close(eval(lrn(x, {.radius = 0, .bias = 0, .even = true})), row({0.6, 1})));
  const Variable whole = lrn(x, {.radius = std::numeric_limits<std::int64_t>::max(), .bias = 0, .even = true});
  CHECK(close(eval(whole), row({0.6, 0.8})));
  CHECK(check_gradients(whole, {x}, {}, {.order = 3}));
}

TEST_CASE("lrn takes empty tensors, and names a bad attribute") {
  Graph graph;
  const Variable x = graph.constant(Tensor::zeros(float32, {2, 0}));
  CHECK(eval(grad(lrn(x), x)).shape() == Sizes{2, 0});
  CHECK_THROWS_WITH(lrn(x, {.radius = -1}), says("\"radius\" is -1"));
  CHECK_THROWS_WITH(lrn(x, {.axis = 2}), says("axis 2"));
}

}  // namespace
}  // namespace dodiff::testing
