#pragma once

#include <functional>

#include "dodiff/ops/scatter.hpp"
#include "dodiff/unroll.hpp"
#include "ops/support/element_positions.hpp"

// What the rules for register programs share.
namespace dodiff::ops {

using UnrollRule = std::function<Registers(const UnrollContext&)>;

// The rule of an op that has a loop, from its formula for one element.
UnrollRule formula(Register (*element)(const UnrollContext& x));
// The same for an op whose formula holds only for float32 and float64.
UnrollRule real_formula(Register (*element)(const UnrollContext& x));
// The rule of an op that calls a function of the C library, given as a lambda for float and double.
template <class Function>
UnrollRule calling(Function /*function*/) {
  return formula([](const UnrollContext& x) { return x[0].call(Function{}); });
}

// The larger or smaller of two elements, or NaN if either is.
Register maximum_of(const Register& a, const Register& b);
Register minimum_of(const Register& a, const Register& b);
// An element after a scatter has applied an update to it.
Register scattered_element(ScatterMode mode, const Register& element, const Register& update);

using Combiner = Register (*)(const Register&, const Register&);
// Combines neighbours first, which keeps the chain of dependent instructions short. There is at least one term.
Register combined(Registers terms, Combiner combine);
Register sum_of(Registers terms);

}  // namespace dodiff::ops
