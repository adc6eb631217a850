#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "base/message.hpp"
#include "base/sizes.hpp"
#include "kernels/resample/resize.hpp"

// Which elements each position of a resized axis reads, and how much of each.
namespace dodiff::kernels {
namespace {

// The relative error that rounding may have given a scale.
double error_of(double scale) {
  if (scale * kExactScaleSteps == std::floor(scale * kExactScaleSteps)) return 0;
  return static_cast<float>(scale) == scale ? kFloat32ScaleError : kFloat64ScaleError;
}

double whole_if_within(double number, double error) {
  return std::abs(std::round(number) - number) <= error ? std::round(number) : number;
}

// Along one axis, in reals.
struct Geometry {
  explicit Geometry(const Stretch& stretch)
      : size(static_cast<double>(stretch.size)),
        count(static_cast<double>(stretch.count)),
        exact_count(stretch.scale ? scaled_size(size, *stretch.scale) : count),
        error(exact_count == count ? 0 : error_of(*stretch.scale)) {}

  // Multiplying first keeps a result that should be whole, or a half, exactly so.
  double unscaled(double position) const { return position * size / exact_count; }

  double size;
  double count;
  double exact_count;
  // The relative error of `unscaled`. A whole count has restored the exact scale.
  double error;
};

double source_of(Coordinates coordinates, const Stretch& stretch, double i) {
  const Geometry axis(stretch);
  const double centered = axis.unscaled(i + 0.5) - 0.5;
  switch (coordinates) {
    case Coordinates::half_pixel: return centered;
    case Coordinates::half_pixel_symmetric: return centered + axis.size / 2 * (1 - axis.count / axis.exact_count);
    case Coordinates::pytorch_half_pixel: return axis.count > 1 ? centered : 0;
    case Coordinates::align_corners: return axis.count > 1 ? i * (axis.size - 1) / (axis.exact_count - 1) : 0;
    case Coordinates::asymmetric: return axis.unscaled(i);
    case Coordinates::tf_half_pixel: return axis.unscaled(i + 0.5);
    case Coordinates::crop: break;
  }
  return std::lerp(stretch.start, stretch.end, axis.count > 1 ? i / (axis.count - 1) : 0.5) * (axis.size - 1);
}

double rounded(Rounding rounding, double position) {
  if (rounding == Rounding::half_down) return std::ceil(position - 0.5);
  if (rounding == Rounding::half_up) return std::floor(position + 0.5);
  return rounding == Rounding::floor ? std::floor(position) : std::ceil(position);
}

double radius_of(Interpolation mode) {
  switch (mode) {
    case Interpolation::linear: return 1;
    case Interpolation::gaussian: return 1.5;
    case Interpolation::lanczos3: return 3;
    case Interpolation::lanczos5: return 5;
    default: return 2;
  }
}

// At a distance from 0 up to the radius.
double weight_at(const Filter& filter, double x) {
  if (filter.mode == Interpolation::gaussian) return std::exp(-2 * x * x);
  if (filter.mode == Interpolation::mitchell) {
    return (x < 1 ? (21 * x - 36) * x * x + 16 : ((-7 * x + 36) * x - 60) * x + 32) / 18;
  }
  // The others pass through the elements, exactly.
  if (x == std::floor(x)) return x == 0 ? 1 : 0;
  if (filter.mode == Interpolation::linear) return 1 - x;
  if (filter.mode == Interpolation::cubic) {
    const double a = filter.cubic_coefficient;
    return x < 1 ? ((a + 2) * x - (a + 3)) * x * x + 1 : (((x - 5) * x + 8) * x - 4) * a;
  }
  const double angle = std::numbers::pi * x;
  const double radius = radius_of(filter.mode);
  return radius * std::sin(angle) * std::sin(angle / radius) / (angle * angle);
}

// Adds to the last row.
void add_tap(Taps& taps, const Stretch& stretch, double position, double weight) {
  if (weight == 0) return;
  const auto inside = static_cast<std::int64_t>(std::clamp(position, 0.0, static_cast<double>(stretch.size - 1)));
  if (std::ssize(taps.positions) > taps.starts.back() && taps.positions.back() == inside) {
    taps.weights.back() += weight;
  } else {
    taps.positions.push_back(inside);
    taps.weights.push_back(weight);
  }
}

void add_row(Taps& taps, const Filter& filter, const Stretch& stretch, double i) {
  const Geometry axis(stretch);
  const auto for_each_from = [&](double begin, double end, const auto& weight) {
    for (auto j = static_cast<std::int64_t>(std::floor(begin)); static_cast<double>(j) < end; ++j) {
      const bool excluded = filter.exclude_outside && (j < 0 || j >= stretch.size);
      if (!excluded) add_tap(taps, stretch, static_cast<double>(j), weight(static_cast<double>(j)));
    }
  };
  if (filter.mode == Interpolation::area || filter.mode == Interpolation::adaptive) {
    const double begin = i * axis.size / axis.count;
    const double end = (i + 1) * axis.size / axis.count;
    for_each_from(begin, end, [&](double j) {
      return filter.mode == Interpolation::area ? std::min(j + 1, end) - std::max(j, begin) : 1;
    });
    return;
  }
  const double source = source_of(filter.coordinates, stretch, i);
  if (filter.coordinates == Coordinates::crop && !(source >= 0 && source <= axis.size - 1)) return;
  if (filter.mode != Interpolation::nearest) {
    const double width = filter.antialias ? std::max(1.0, axis.size / axis.exact_count) : 1;
    const double reach = radius_of(filter.mode) * width;
    for_each_from(source - reach, source + reach, [&](double j) {
      return std::abs(j - source) < reach ? weight_at(filter, std::abs(j - source) / width) : 0;
    });
  }
  // This also serves a filter that has excluded all that it reaches.
  if (std::ssize(taps.positions) > taps.starts.back()) return;
  const double halves = whole_if_within(2 * source, 2 * (std::abs(source) + 1) * axis.error);
  add_tap(taps, stretch, rounded(filter.rounding, halves / 2), 1);
}

}  // namespace

double scaled_size(double size, double scale, double offset) {
  return whole_if_within(size * scale + offset, size * scale * error_of(scale));
}

Taps taps_of(const Filter& filter, const Stretch& stretch) {
  const Geometry axis(stretch);
  // The count is rounded down, or to the nearest, and the scale may have been rounded to float32.
  constexpr double kSlack = 1e-6;
  if (stretch.count > 0 &&
      !(axis.exact_count >= (axis.count - 0.5) * (1 - kSlack) && axis.exact_count <= (axis.count + 1) * (1 + kSlack))) {
    fail("the scale {} does not turn {} positions into {}", stretch.scale.value_or(0), stretch.size, stretch.count);
  }
  if (!std::isfinite(stretch.start) || !std::isfinite(stretch.end)) fail("the region must be finite");
  Taps taps;
  // A size beyond any memory fails here at once, and not after filling what there is.
  taps.starts.reserve(static_cast<std::size_t>(stretch.count) + 1);
  if (filter.antialias || filter.mode == Interpolation::area || filter.mode == Interpolation::adaptive) {
    taps.positions.reserve(static_cast<std::size_t>(stretch.size));
  }
  for (std::int64_t i = 0; i < stretch.count; ++i) {
    add_row(taps, filter, stretch, static_cast<double>(i));
    const auto first = taps.weights.begin() + taps.starts.back();
    const double total = std::accumulate(first, taps.weights.end(), 0.0);
    for (auto weight = first; weight != taps.weights.end(); ++weight) *weight /= total;
    taps.starts.push_back(std::ssize(taps.positions));
  }
  return taps;
}

bool Taps::is_identity(std::int64_t columns) const { return starts == iota(columns + 1) && positions == iota(columns); }

Taps Taps::transposed(std::int64_t columns) const {
  Taps result{.starts = Sizes(static_cast<std::size_t>(columns) + 1), .positions = positions, .weights = weights};
  for (const std::int64_t position : positions) ++result.starts[static_cast<std::size_t>(position) + 1];
  std::partial_sum(result.starts.begin(), result.starts.end(), result.starts.begin());
  Sizes next = result.starts;
  for (std::size_t row = 0, tap = 0; tap < positions.size(); ++tap) {
    while (static_cast<std::int64_t>(tap) >= starts[row + 1]) ++row;
    const auto place = static_cast<std::size_t>(next[static_cast<std::size_t>(positions[tap])]++);
    result.positions[place] = static_cast<std::int64_t>(row);
    result.weights[place] = weights[tap];
  }
  return result;
}

}  // namespace dodiff::kernels
