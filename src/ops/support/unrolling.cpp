#include "ops/support/unrolling.hpp"

namespace dodiff::ops {

UnrollRule formula(Register (*element)(const UnrollContext& x)) {
  return [element](const UnrollContext& op) { return Registers{element(op)}; };
}

UnrollRule real_formula(Register (*element)(const UnrollContext& x)) {
  return [element](const UnrollContext& op) { return is_floating(op.dtype(0)) ? Registers{element(op)} : Registers{}; };
}

// `larger` and `smaller` give their second operand if either is NaN.
// NOLINTBEGIN(misc-redundant-expression)
Register maximum_of(const Register& a, const Register& b) {
  return is_floating(a.dtype()) ? where(b == b, larger(b, a), b) : larger(b, a);
}

Register minimum_of(const Register& a, const Register& b) {
  return is_floating(a.dtype()) ? where(b == b, smaller(b, a), b) : smaller(b, a);
}
// NOLINTEND(misc-redundant-expression)

Register scattered_element(ScatterMode mode, const Register& element, const Register& update) {
  switch (mode) {
    case ScatterMode::add: return element + update;
    case ScatterMode::multiply: return element * update;
    case ScatterMode::min: return minimum_of(element, update);
    case ScatterMode::max: return maximum_of(element, update);
    default: return update;
  }
}

Register combined(Registers terms, Combiner combine) {
  for (std::size_t distance = 1; distance < terms.size(); distance *= 2) {
    for (std::size_t i = 0; i + distance < terms.size(); i += 2 * distance)
      terms[i] = combine(terms[i], terms[i + distance]);
  }
  return terms.front();
}

Register sum_of(Registers terms) {
  return combined(std::move(terms), [](const Register& a, const Register& b) { return a + b; });
}

}  // namespace dodiff::ops
