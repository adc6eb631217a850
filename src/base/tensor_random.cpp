#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numbers>
#include <random>
#include <utility>

#include "base/elements.hpp"
#include "base/message.hpp"
#include "base/rounding.hpp"
#include "dodiff/tensor.hpp"

namespace dodiff {
namespace {

// From [0, 1). The standard fixes an engine's output, but not its distributions'.
double unit_draw(std::mt19937_64& engine) { return static_cast<double>(engine() >> 11) * 0x1p-53; }

// Whole numbers from `least` up to below `high`, where a double cannot tell them all apart.
template <class T>
void draw_long_integers(std::span<T> elements, double least, double high, std::mt19937_64& engine) {
  const bool takes_greatest = high >= static_cast<double>(std::numeric_limits<T>::max());
  const auto first = static_cast<std::uint64_t>(convert<T>(least));
  const std::uint64_t span = static_cast<std::uint64_t>(convert<T>(std::ceil(high))) - (takes_greatest ? 0 : 1) - first;
  for (T& element : elements) {
    std::uint64_t offset = 0;
    do {
      offset = engine() >> std::countl_zero(span | 1U);
    } while (offset > span);
    element = static_cast<T>(first + offset);
  }
}

}  // namespace

Tensor Tensor::uniform(DType dtype, Sizes shape, Integer seed, double low, double high) {
  if (!std::isfinite(high - low) || low > high) fail("cannot draw uniformly from [{}, {})", low, high);
  const double least = low < high ? least_at_or_above(dtype, low) : low;
  if (low < high && least >= high) fail("{} has no value in [{}, {})", dtype, low, high);
  Tensor result = empty(dtype, std::move(shape));
  std::mt19937_64 engine(static_cast<std::uint64_t>(seed.get()));
  with_element(dtype, [&]<class T>(T) {
    if constexpr (std::is_integral_v<T> && sizeof(T) == sizeof(std::uint64_t)) {
      if (low < high && std::max({-low, high, high - low}) > 0x1p53) {
        draw_long_integers<T>(result.values<T>(), least, high, engine);
        return;
      }
    }
    // Rounding may carry a draw out of the range. If every try does, the least value inside is taken.
    constexpr int kTries = 16;
    for (T& element : result.values<T>()) {
      element = convert<T>(least);
      for (int attempt = 0; attempt < kTries; ++attempt) {
        const double draw = low + ((high - low) * unit_draw(engine));
        const T stored = convert<T>(std::is_integral_v<T> ? std::floor(draw) : draw);
        if (convert<double>(stored) < low || convert<double>(stored) >= high) continue;
        element = stored;
        break;
      }
    }
  });
  return result;
}

Tensor Tensor::normal(DType dtype, Sizes shape, Integer seed, double mean, double deviation) {
  if (!is_floating(dtype)) fail("normal draws need a floating type, not {}", dtype);
  if (!std::isfinite(mean) || !std::isfinite(deviation) || deviation < 0) {
    fail("cannot draw from a normal distribution of mean {} and deviation {}", mean, deviation);
  }
  const Tensor draws = empty(float64, std::move(shape));
  const Elements<double> values = draws.values<double>();
  std::mt19937_64 engine(static_cast<std::uint64_t>(seed.get()));
  for (std::size_t index = 0; index < values.size(); index += 2) {
    // Box and Muller's transform.
    const double radius = deviation * std::sqrt(-2 * std::log(1 - unit_draw(engine)));
    const double angle = 2 * std::numbers::pi * unit_draw(engine);
    values[index] = mean + (radius * std::cos(angle));
    if (index + 1 < values.size()) values[index + 1] = mean + (radius * std::sin(angle));
  }
  return dtype == float64 ? draws : draws.cast(dtype);
}

}  // namespace dodiff
