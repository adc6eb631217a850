#include "data.hpp"

#include <algorithm>
#include <cmath>
#include <dodiff/error.hpp>
#include <dodiff/io.hpp>
#include <numbers>

namespace demo {
namespace {

namespace dd = dodiff;

constexpr std::int64_t kPixels = kSide * kSide;

Examples load_examples(const std::string& prefix) {
  Examples examples{.images = dd::load_idx(prefix + "-images-idx3-ubyte.gz"),
                    .labels = dd::load_idx(prefix + "-labels-idx1-ubyte.gz").astype(dd::int64)};
  const dd::TensorType wanted{dd::uint8, {examples.count(), kSide, kSide}};
  if (examples.count() == 0 || examples.images.type() != wanted) {
    throw dd::Error(prefix + ": there must be one 28 by 28 image of bytes for each label");
  }
  return examples;
}

Examples draw_examples(std::int64_t count, std::uint64_t seed) {
  Examples examples{.images = dd::Tensor::uniform(dd::float32, {count, kSide, kSide}, seed, 0, 140).astype(dd::uint8),
                    .labels = dd::Tensor::empty(dd::int64, {count})};
  const auto centres = dd::Tensor::uniform(dd::float64, {count, 2}, seed + 1, 8, kSide - 8).to_vector<double>();
  for (std::int64_t i = 0; i < count; ++i) {
    examples.labels.data<std::int64_t>()[i] = i % kClasses;
    const double angle = std::numbers::pi * static_cast<double>(i % kClasses) / kClasses;
    for (int along = -7; along <= 7; ++along) {
      const auto row = std::lround(centres[2 * i] + along * std::sin(angle));
      const auto column = std::lround(centres[2 * i + 1] + along * std::cos(angle));
      examples.images.data<std::uint8_t>()[i * kPixels + row * kSide + column] = 255;
    }
  }
  return examples;
}

}  // namespace

Examples Examples::at(std::span<const std::int64_t> rows) const {
  Examples batch{.images = dd::Tensor::empty(dd::uint8, {std::ssize(rows), kSide, kSide}),
                 .labels = dd::Tensor::empty(dd::int64, {std::ssize(rows)})};
  for (std::size_t i = 0; i < rows.size(); ++i) {
    std::copy_n(images.data<std::uint8_t>() + rows[i] * kPixels, kPixels,
                batch.images.data<std::uint8_t>() + i * kPixels);
    batch.labels.data<std::int64_t>()[i] = labels.data<std::int64_t>()[rows[i]];
  }
  return batch;
}

Data load_data(const std::string& folder) {
  return {.training = load_examples(folder + "/train"), .test = load_examples(folder + "/t10k")};
}

Data draw_strokes() { return {.training = draw_examples(6400, 1), .test = draw_examples(1000, 3)}; }

}  // namespace demo
