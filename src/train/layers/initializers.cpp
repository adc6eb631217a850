#include "dodiff/initializers.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/message.hpp"
#include "base/rounding.hpp"
#include "base/sizes.hpp"
#include "interpreter/run_op.hpp"
#include "solvers/support/checks.hpp"
#include "train/seeds.hpp"

namespace dodiff::init {
namespace {

std::int64_t kernel_size(const Sizes& shape) { return product(std::span(shape).subspan(2)); }

// How many positions of the first axis belong to one group.
std::int64_t group_size(const InitRequest& request) {
  if (request.groups < 1 || request.shape[0] % request.groups != 0) {
    fail("the first axis of {} cannot be cut into {} groups", request.shape, request.groups);
  }
  return request.shape[0] / request.groups;
}

double fan_of(const InitRequest& request, Fan fan) {
  const Sizes& shape = request.shape;
  std::int64_t in = product(shape);
  std::int64_t out = in;
  if (shape.size() == 2) {
    in = shape[0];
    out = shape[1];
  } else if (shape.size() > 2) {
    in = shape[1] * kernel_size(shape);
    out = group_size(request) * kernel_size(shape);
    if (request.transposed) std::swap(in, out);
  }
  if (request.fan_in > 0) in = request.fan_in;
  if (request.fan_out > 0) out = request.fan_out;
  return std::max(1.0, static_cast<double>(fan == Fan::in ? 2 * in : fan == Fan::out ? 2 * out : in + out) / 2);
}

Tensor truncated_normal(const InitRequest& request, double deviation) {
  // The standard deviation of a standard normal distribution that is truncated to [-2, 2].
  constexpr double kCutDeviation = 0.87962566103423978;
  const double width = deviation / kCutDeviation;
  // Rounding to the requested type must not carry a draw past the cut.
  const double bound = is_floating(request.dtype) ? greatest_at_or_below(request.dtype, 2 * width) : 2 * width;
  const Tensor result = Tensor::empty(float64, request.shape);
  Elements<double> unset = result.values<double>();
  for (std::uint64_t round = 0; !unset.empty(); ++round) {
    const Tensor draws = Tensor::normal(float64, {std::ssize(unset)}, train::mix_seed(request.seed, round));
    for (const double draw : draws.values<double>()) {
      if (std::abs(draw) > 2) continue;
      unset.front() = std::clamp(draw * width, -bound, bound);
      unset = unset.subspan(1);
    }
  }
  return result.cast(request.dtype);
}

void require_matrix(std::string_view initializer, const Sizes& shape) {
  if (shape.size() < 2) fail("{} needs at least 2 axes, but the shape is {}", initializer, shape);
}

}  // namespace

Initializer constant(Scalar value) {
  return [=](const InitRequest& request) { return Tensor::full(request.dtype, request.shape, value); };
}

Initializer identity(double gain) {
  return [=](const InitRequest& request) {
    const Sizes& shape = request.shape;
    require_matrix("identity", shape);
    const Tensor result = Tensor::zeros(float64, shape);
    std::int64_t centre = 0;
    for (const std::int64_t size : std::span(shape).subspan(2)) centre = centre * size + (size - 1) / 2;
    const std::int64_t rows_in_group = group_size(request);
    for (std::int64_t row = 0; result.element_count() > 0 && row < shape[0]; ++row) {
      const std::int64_t column = row % rows_in_group;
      if (column < shape[1]) result.data<double>()[(row * shape[1] + column) * kernel_size(shape) + centre] = gain;
    }
    return result.cast(request.dtype);
  };
}

Initializer uniform(double low, double high) {
  return [=](const InitRequest& request) {
    return Tensor::uniform(request.dtype, request.shape, request.seed, low, high);
  };
}

Initializer normal(double mean, double deviation) {
  return [=](const InitRequest& request) {
    return Tensor::normal(request.dtype, request.shape, request.seed, mean, deviation);
  };
}

Initializer orthogonal(double gain) {
  return [=](const InitRequest& request) {
    require_matrix("orthogonal", request.shape);
    const std::int64_t rows = request.shape[0];
    const std::int64_t columns = request.shape[1] * kernel_size(request.shape);
    const auto [narrow, tall] = std::minmax(rows, columns);
    const std::vector<Tensor> factors =
        run_op_on_one_thread("qr", {Tensor::normal(float64, {tall, narrow}, request.seed)});
    // With the signs of R's diagonal, every orthogonal matrix is equally likely.
    const Elements<double> q = factors[0].values<double>();
    const Elements<double> r = factors[1].values<double>();
    for (std::size_t at = 0; at < q.size(); ++at) q[at] *= r[at % narrow * (narrow + 1)] < 0 ? -gain : gain;
    const Tensor matrix = rows < columns ? run_op_on_one_thread("transpose", {factors[0]})[0] : factors[0];
    return matrix.reshaped(request.shape).cast(request.dtype);
  };
}

Initializer variance_scaling(const Scaling& scaling) {
  check_setting("scale", scaling.scale);
  return [=](const InitRequest& request) {
    const double deviation = std::sqrt(scaling.scale / fan_of(request, scaling.fan));
    if (scaling.distribution == Distribution::truncated_normal) return truncated_normal(request, deviation);
    const double bound = deviation * std::numbers::sqrt3;
    return (scaling.distribution == Distribution::normal ? normal(0, deviation) : uniform(-bound, bound))(request);
  };
}

Initializer xavier_uniform() { return variance_scaling({.fan = Fan::average, .distribution = Distribution::uniform}); }
Initializer xavier_normal() { return variance_scaling({.fan = Fan::average}); }
Initializer he_uniform() { return variance_scaling({.scale = 2, .distribution = Distribution::uniform}); }
Initializer he_normal() { return variance_scaling({.scale = 2}); }
Initializer lecun_uniform() { return variance_scaling({.distribution = Distribution::uniform}); }
Initializer lecun_normal() { return variance_scaling({}); }

}  // namespace dodiff::init
