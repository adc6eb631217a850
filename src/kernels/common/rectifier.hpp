#pragma once

#include <cstdint>
#include <limits>

namespace dodiff::kernels {

// An activation that some kernels apply themselves.
enum class Rectifier : std::uint8_t { none, relu, relu6 };

// What a rectifier clips to. No comparison with NaN holds, so that stands for no bound.
template <class T>
struct RectifierBounds {
  explicit RectifierBounds(Rectifier rectifier)
      : low(rectifier == Rectifier::none ? std::numeric_limits<T>::quiet_NaN() : 0),
        high(rectifier == Rectifier::relu6 ? 6 : std::numeric_limits<T>::quiet_NaN()) {}

  T low;
  T high;
};

}  // namespace dodiff::kernels
