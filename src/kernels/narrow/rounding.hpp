#pragma once

// What round_to_int8's decomposition and the kernels that include it agree on.
namespace dodiff::kernels {

inline constexpr float kLargestLevel = 127;
// A block whose magnitudes are all smaller becomes zeros, since the reciprocal of its scale could overflow.
inline constexpr float kLeastRounded = 1e-36F;

}  // namespace dodiff::kernels
