#pragma once

#include <cstdint>

namespace dodiff::kernels {

// A column-major float64 matrix that lies elsewhere, or none if `data` is null.
struct View {
  double* data = nullptr;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::int64_t stride = 0;

  double* column(std::int64_t j) const { return data + (j * stride); }
  double& operator()(std::int64_t i, std::int64_t j) const { return column(j)[i]; }
  View block(std::int64_t i, std::int64_t j, std::int64_t height, std::int64_t width) const {
    return {column(j) + i, height, width, stride};
  }
};

}  // namespace dodiff::kernels
