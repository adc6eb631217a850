// The loops over the bits of integers.
#include <array>
#include <bit>
#include <limits>
#include <type_traits>

#include "base/elements.hpp"
#include "kernels/elementwise/plain_loop.hpp"

namespace dodiff::kernels {
namespace {

// All bits, or none if a shift by `count` leaves none.
template <class U>
U kept(U count) {
  return count < std::numeric_limits<U>::digits ? std::numeric_limits<U>::max() : U{0};
}

// Signed integers share these with the unsigned ones of their size: a negative count reads as a very large one.
template <class U>
NamedLoops unsigned_loops() {
  constexpr U kWidth = std::numeric_limits<U>::digits;
  using Signed = std::make_signed_t<U>;
  static constexpr std::array kLoops{
      quick<U, U, U>("bitwise_and", [](U a, U b) { return a & b; }),
      quick<U, U, U>("bitwise_or", [](U a, U b) { return a | b; }),
      quick<U, U, U>("bitwise_xor", [](U a, U b) { return a ^ b; }),
      plain<U, U>("bitwise_not", [](U x) { return ~x; }),
      quick<U, U, U>("left_shift", [](U x, U count) { return (x & kept(count)) << (count % kWidth); }),
      quick<U, U, U>("right_shift", [](U x, U count) { return (x & kept(count)) >> (count % kWidth); }),
      quick<Signed, Signed, U>("signed_right_shift",
                               [](Signed x, U count) { return x >> (count < kWidth ? count : kWidth - 1); }),
      plain<U, U, U>("rotate_left", [](U x, U count) { return std::rotl(x, static_cast<int>(count % kWidth)); }),
      plain<U, U>("bit_count", [](U x) { return std::popcount(x); }),
  };
  return kLoops;
}

}  // namespace

NamedLoops bit_loops(DType dtype) {
  if (!is_integer(dtype)) return {};
  return with_unsigned(dtype, []<class T>(T) { return unsigned_loops<T>(); });
}

}  // namespace dodiff::kernels
