#pragma once

#include <cstdint>
#include <dodiff/tensor.hpp>
#include <span>
#include <string>

namespace demo {

constexpr std::int64_t kSide = 28;
constexpr std::int64_t kClasses = 10;

struct Examples {
  dodiff::Tensor images;  // uint8[count, kSide, kSide]
  dodiff::Tensor labels;  // int64[count]

  std::int64_t count() const { return labels.element_count(); }
  Examples at(std::span<const std::int64_t> rows) const;
};

struct Data {
  Examples training;
  Examples test;
};

// The four gzipped IDX files of Fashion-MNIST, or of MNIST.
Data load_data(const std::string& folder);

// Noisy pictures of a stroke, anywhere in the frame. The class is its slant.
Data draw_strokes();

}  // namespace demo
