#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "dodiff/compiler.h"
#include "dodiff/op_context.hpp"

/// @file
/// @ingroup extending
/// The argument of OpDef::unroll, which says how to compute an op one element at a time.
///
/// Plans turn regions of very small tensors into register programs, and those into machine code. The rule does not
/// compute numbers. It adds instructions to such a program.

namespace dodiff {

class Register;

/// The instructions that a rule can add. The functions of Register describe them.
enum class Operation : std::uint8_t {
  add,           ///< `a + b`
  subtract,      ///< `a - b`
  multiply,      ///< `a * b`
  divide,        ///< `a / b`
  chain,         ///< chain()
  chain_divide,  ///< chain_divide()
  smaller,       ///< smaller()
  larger,        ///< larger()
  bit_and,       ///< `a & b`
  bit_or,        ///< `a | b`
  bit_xor,       ///< `a ^ b`
  less,          ///< `a < b`
  less_equal,    ///< `a <= b`
  equal,         ///< `a == b`
  not_equal,     ///< `a != b`
  negative,      ///< `-a`
  abs,           ///< abs()
  sqrt,          ///< sqrt()
  floor,         ///< floor()
  ceil,          ///< ceil()
  round,         ///< round()
  sin,           ///< sin()
  cos,           ///< cos()
};

/// Builds a register program. The compiler implements it, and rules use it through Register.
class RegisterBuilder {
 public:
  /// Adds an operation on `a` and `b`, which have one type. An operation with one operand ignores `b`.
  virtual Register apply(Operation operation, const Register& a, const Register& b) = 0;
  /// Adds `condition ? a : b`.
  virtual Register select(const Register& condition, const Register& a, const Register& b) = 0;
  /// Adds a conversion, with the meaning of the op cast().
  virtual Register cast(const Register& a, DType dtype) = 0;
  /// Adds a call of the function for the operands' type, which is float32 or float64.
  virtual Register call(float (*narrow)(float, float) noexcept, double (*wide)(double, double) noexcept,
                        const Register& a, const Register& b) = 0;
  /// Makes the program call `failure`, which must throw, if `condition` is false. It gets the integer `culprit`.
  virtual void require(const Register& condition, const Register& culprit,
                       std::function<void(std::int64_t)> failure) = 0;
  /// Returns a zero for a term that is missing. The program drops additions of it.
  virtual Register absent(DType dtype) = 0;

 protected:
  ~RegisterBuilder() = default;
};

/// One element in a register program. It is valid only while the rule runs.
///
/// Integers wrap around, as they do in ops. A plain number takes the type of the other operand.
class Register {
 public:
  /// Wraps a plain number.
  Register(double number = 0) : number_(number) {}
  /// Refers to a value of a program. Only a RegisterBuilder calls this.
  Register(RegisterBuilder& builder, std::uint32_t value, DType dtype)
      : builder_(&builder), value_(value), dtype_(dtype) {}

  /// Returns the builder, or null for a plain number.
  RegisterBuilder* builder() const { return builder_; }
  /// Returns the builder's number for the value.
  std::uint32_t value() const { return value_; }
  /// Returns the element type.
  DType dtype() const { return dtype_; }
  /// Returns the plain number.
  double number() const { return number_; }

  /// Adds.
  friend Register operator+(const Register& a, const Register& b) { return a.apply(Operation::add, b); }
  /// Subtracts.
  friend Register operator-(const Register& a, const Register& b) { return a.apply(Operation::subtract, b); }
  /// Multiplies.
  friend Register operator*(const Register& a, const Register& b) { return a.apply(Operation::multiply, b); }
  /// Divides. Integers round towards zero, and an integer divisor of 0 is an error.
  friend Register operator/(const Register& a, const Register& b) { return a.apply(Operation::divide, b); }
  /// Negates.
  friend Register operator-(const Register& a) { return a.apply(Operation::negative, a); }
  /// Returns the logical or bitwise "and".
  friend Register operator&(const Register& a, const Register& b) { return a.apply(Operation::bit_and, b); }
  /// Returns the logical or bitwise "or".
  friend Register operator|(const Register& a, const Register& b) { return a.apply(Operation::bit_or, b); }
  /// Returns the logical or bitwise "exclusive or".
  friend Register operator^(const Register& a, const Register& b) { return a.apply(Operation::bit_xor, b); }
  /// Compares, and returns a bool.
  friend Register operator<(const Register& a, const Register& b) { return a.apply(Operation::less, b); }
  /// Compares, and returns a bool.
  friend Register operator<=(const Register& a, const Register& b) { return a.apply(Operation::less_equal, b); }
  /// Compares, and returns a bool.
  friend Register operator>(const Register& a, const Register& b) { return b < a; }
  /// Compares, and returns a bool.
  friend Register operator>=(const Register& a, const Register& b) { return b <= a; }
  /// Compares, and returns a bool.
  friend Register operator==(const Register& a, const Register& b) { return a.apply(Operation::equal, b); }
  /// Compares, and returns a bool.
  friend Register operator!=(const Register& a, const Register& b) { return a.apply(Operation::not_equal, b); }

  /// Returns `a * b`, but 0 if either is 0.
  friend Register chain(const Register& a, const Register& b) { return a.apply(Operation::chain, b); }
  /// Returns `a / b`, but 0 if `a` is 0 or `b` is infinite.
  friend Register chain_divide(const Register& a, const Register& b) { return a.apply(Operation::chain_divide, b); }
  /// Returns `a < b ? a : b`.
  friend Register smaller(const Register& a, const Register& b) { return a.apply(Operation::smaller, b); }
  /// Returns `a > b ? a : b`.
  friend Register larger(const Register& a, const Register& b) { return a.apply(Operation::larger, b); }
  /// Returns the absolute value.
  friend Register abs(const Register& a) { return a.apply(Operation::abs, a); }
  /// Returns the square root of a real.
  friend Register sqrt(const Register& a) { return a.apply(Operation::sqrt, a); }
  /// Rounds down.
  friend Register floor(const Register& a) { return a.apply(Operation::floor, a); }
  /// Rounds up.
  friend Register ceil(const Register& a) { return a.apply(Operation::ceil, a); }
  /// Rounds to the nearest whole number, and halves to the even one.
  friend Register round(const Register& a) { return a.apply(Operation::round, a); }
  /// Returns the sine of a real.
  friend Register sin(const Register& a) { return a.apply(Operation::sin, a); }
  /// Returns the cosine of a real.
  friend Register cos(const Register& a) { return a.apply(Operation::cos, a); }
  /// Returns `a` where the condition holds, and `b` otherwise. One of the two must not be a plain number.
  friend Register where(const Register& condition, const Register& a, const Register& b) {
    return condition.builder_beside(a).select(condition, a, b);
  }
  /// Converts to another type.
  friend Register cast(const Register& a, DType dtype) { return a.builder_beside(a).cast(a, dtype); }

  /// Calls C++ with this real. `Function` is a lambda without captures that takes a float or a double, and never
  /// throws.
  template <class Function>
  Register call(Function /*function*/) const {
    return builder_beside(*this).call([](float a, float) noexcept -> float { return Function{}(a); },
                                      [](double a, double) noexcept -> double { return Function{}(a); }, *this, *this);
  }
  /// Works like the overload above, for a function of two reals.
  template <class Function>
  Register call(Function /*function*/, const Register& second) const {
    return builder_beside(second).call([](float a, float b) noexcept -> float { return Function{}(a, b); },
                                       [](double a, double b) noexcept -> double { return Function{}(a, b); }, *this,
                                       second);
  }

 private:
  DODIFF_API RegisterBuilder& builder_beside(const Register& other) const;
  DODIFF_API Register apply(Operation operation, const Register& b) const;

  RegisterBuilder* builder_ = nullptr;
  double number_ = 0;
  std::uint32_t value_ = 0;
  DType dtype_ = float64;
};

/// The elements of a tensor, in row-major order.
using Registers = std::vector<Register>;

/// The argument of OpDef::unroll. All shapes are concrete, and no operand is empty.
///
/// For an op with a `loop`, the rule is called for each element of the result, and each input has just the one element
/// that it needs.
class UnrollContext : public InferContext {
 public:
  /// Creates a context. It does not copy its arguments.
  UnrollContext(const InferContext& node, const TensorType& output, std::span<const Registers> inputs,
                RegisterBuilder& builder)
      : InferContext(node), output_(&output), elements_(inputs), builder_(&builder) {}

  /// Returns the elements of an input.
  const Registers& input(std::size_t index) const { return elements_[checked("input", index, elements_.size())]; }
  /// Returns the first element of an input.
  const Register& operator[](std::size_t index) const { return input(index).front(); }
  /// Returns the element type and shape of the result. An op with several results is never unrolled.
  const TensorType& output_type() const { return *output_; }
  /// Returns the builder of the program.
  RegisterBuilder& builder() const { return *builder_; }

 private:
  const TensorType* output_;
  std::span<const Registers> elements_;
  RegisterBuilder* builder_;
};

}  // namespace dodiff
