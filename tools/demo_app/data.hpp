#pragma once

#include <cstdint>
#include <dodiff/dataset.hpp>
#include <string>

namespace demo {

constexpr std::int64_t kSide = 28;
constexpr std::int64_t kClasses = 10;

// Each set has the images, as uint8[rows, kSide, kSide], and their labels, as int64[rows].
struct Data {
  dodiff::Dataset training;
  dodiff::Dataset test;
};

// The four gzipped IDX files of Fashion-MNIST, or of MNIST.
Data load_data(const std::string& folder);

// Noisy pictures of a stroke, anywhere in the frame. The class is its slant.
Data draw_strokes();

}  // namespace demo
