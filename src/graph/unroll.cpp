#include "dodiff/unroll.hpp"

#include "base/message.hpp"

namespace dodiff {

RegisterBuilder& Register::builder_beside(const Register& other) const {
  if (builder_ == nullptr && other.builder_ == nullptr)
    fail("an instruction needs an operand that is not a plain number");
  return builder_ != nullptr ? *builder_ : *other.builder_;
}

Register Register::apply(Operation operation, const Register& b) const {
  return builder_beside(b).apply(operation, *this, b);
}

}  // namespace dodiff
