#pragma once

#include <string>

#include "dodiff/attribute.hpp"
#include "dodiff/tensor.hpp"

namespace dodiff::testing {

// Pooling by plain loops. Lists have a value for every axis, or are empty for the default.
struct PoolReference {
  std::string type = "max";
  Sizes kernel{};
  Sizes strides{};
  Sizes dilations{};
  Sizes pads{};
  bool same = false;
  bool ceil = false;
  bool count_pads = false;
  double p = 2;
  bool channels_last = false;

  // The attributes of extract_windows, and those of pool.
  Attributes geometry() const;
  Attributes attributes() const;

  Sizes pooled_shape(const Sizes& image) const;
  Tensor forward(const Tensor& x) const;
  Tensor backward(const Tensor& x, const Tensor& gradient) const;
  Tensor select(const Tensor& x, const Tensor& values) const;
  Tensor extract(const Tensor& x) const;
  Tensor fold(const Tensor& windows, const Sizes& image) const;
};

}  // namespace dodiff::testing
