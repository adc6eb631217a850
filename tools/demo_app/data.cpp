#include "data.hpp"

#include <cmath>
#include <dodiff/error.hpp>
#include <dodiff/io.hpp>
#include <numbers>

namespace demo {
namespace {

namespace dd = dodiff;

constexpr std::int64_t kPixels = kSide * kSide;

dd::Dataset load_examples(const std::string& prefix) {
  const dd::Tensor images = dd::load_idx(prefix + "-images-idx3-ubyte.gz");
  const dd::Tensor labels = dd::load_idx(prefix + "-labels-idx1-ubyte.gz").cast(dd::int64);
  const dd::TensorType wanted{dd::uint8, {labels.element_count(), kSide, kSide}};
  if (labels.element_count() == 0 || images.type() != wanted) {
    throw dd::Error(prefix + ": there must be one 28 by 28 image of bytes for each label");
  }
  return {images, labels};
}

dd::Dataset draw_examples(std::int64_t count, std::uint64_t seed) {
  const dd::Tensor images = dd::Tensor::uniform(dd::float32, {count, kSide, kSide}, seed, 0, 140).cast(dd::uint8);
  const dd::Tensor labels = dd::Tensor::empty(dd::int64, {count});
  const auto centres = dd::Tensor::uniform(dd::float64, {count, 2}, seed + 1, 8, kSide - 8).to_vector<double>();
  for (std::int64_t i = 0; i < count; ++i) {
    labels.data<std::int64_t>()[i] = i % kClasses;
    const double angle = std::numbers::pi * static_cast<double>(i % kClasses) / kClasses;
    for (int along = -7; along <= 7; ++along) {
      const auto row = std::lround(centres[2 * i] + along * std::sin(angle));
      const auto column = std::lround(centres[2 * i + 1] + along * std::cos(angle));
      images.data<std::uint8_t>()[i * kPixels + row * kSide + column] = 255;
    }
  }
  return {images, labels};
}

}  // namespace

Data load_data(const std::string& folder) {
  return {.training = load_examples(folder + "/train"), .test = load_examples(folder + "/t10k")};
}

Data draw_strokes() { return {.training = draw_examples(6400, 1), .test = draw_examples(1000, 3)}; }

}  // namespace demo
