#pragma once

#include <array>
#include <cstdint>

#include "kernels/pool/pooling.hpp"

// Cuts pooling into pieces whose channels are contiguous, so that one set of loops, vectorised along the channels,
// serves every layout, stride and size of window.
namespace dodiff::kernels {

enum class PoolPass : std::uint8_t { forward, backward, select };

// A box of outputs whose windows all have the same taps in the input. Steps and offsets are in elements.
struct PoolPatch {
  // At the first window's first tap.
  const void* x = nullptr;
  void* x_gradient = nullptr;
  const void* values = nullptr;
  // At the first output.
  void* y = nullptr;
  const void* y_gradient = nullptr;

  std::array<std::int64_t, 3> counts{};
  std::array<std::int64_t, 3> x_steps{};
  std::array<std::int64_t, 3> y_steps{};
  std::int64_t channels = 0;

  // Of each tap from the first, in row-major order.
  const std::int64_t* offsets = nullptr;
  std::int64_t taps = 0;
  // The taps at which to add to x_gradient. The others belong to another band.
  Interval written{};
  // Whether each input is in exactly one window, so that x_gradient is simply set. Otherwise it starts as zeros.
  bool overwrites = false;

  double divisor = 1;
  double p = 2;
};
using PoolLoop = void (*)(const PoolPatch& patch);

// A kernel that runs `loop` on every patch.
Kernel pool_in_bands(const Pooling& pooling, PoolPass pass, PoolLoop loop);

}  // namespace dodiff::kernels
