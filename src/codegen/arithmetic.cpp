#include "codegen/arithmetic.hpp"

#include "dodiff/compiler.h"

namespace dodiff::codegen {

std::uint64_t compute(Opcode op, Type type, std::uint64_t x, std::uint64_t y) {
  return with_type(type, [&]<class T>(T) -> std::uint64_t {
    switch (op) {
#define DODIFF_CASE(name) \
  case Opcode::name: return compute<Opcode::name, T>(static_cast<BitsOf<T>>(x), static_cast<BitsOf<T>>(y));
      DODIFF_COMPUTING_OPCODES(DODIFF_CASE)
#undef DODIFF_CASE
      default: return x;
    }
  });
}

// Both backends call this one copy, so the compiler cannot fuse the two calls for one and not for the other.
template <class T>
DODIFF_NOINLINE T sine_and_cosine(T x, T* cosine) noexcept {
  *cosine = std::cos(x);
  return std::sin(x);
}

template float sine_and_cosine(float, float*) noexcept;
template double sine_and_cosine(double, double*) noexcept;

}  // namespace dodiff::codegen
