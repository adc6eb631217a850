#pragma once

#include <functional>
#include <string>
#include <utility>

#include "codegen/builder.hpp"
#include "dodiff/unroll.hpp"

namespace dodiff::compiler {

// Gives the ops' element types their meaning in a program's three types. An integer is kept extended to 64 bits, and a
// bool is a mask of whichever type it was computed in.
class TypedBuilder final : public RegisterBuilder {
 public:
  // `describe` names the node that is being unrolled, for its errors.
  TypedBuilder(codegen::Builder& code, std::function<std::string()> describe)
      : code_(code), describe_(std::move(describe)) {}

  Register apply(Operation operation, const Register& a, const Register& b) override;
  Register select(const Register& condition, const Register& a, const Register& b) override;
  Register cast(const Register& a, DType dtype) override;
  Register call(codegen::Function<float> narrow, codegen::Function<double> wide, const Register& a,
                const Register& b) override;
  void require(const Register& condition, const Register& culprit, std::function<void(std::int64_t)> failure) override;
  Register absent(DType dtype) override;

  Register of(codegen::Value value, DType dtype) { return {*this, value, dtype}; }
  Register constant(const Tensor& tensor, std::int64_t position);
  Register load(DType dtype, const codegen::Address& address, bool is_fixed);
  void store(const codegen::Address& address, const Register& element);
  // An index, checked and counted from the front of its axis.
  codegen::Value position(const Register& index, std::int64_t size);
  // The value in the type that all values of its element type can take, as a phi needs.
  codegen::Value settled(const Register& element);

  // Whether a rule has used something that this program cannot do, since the last call. Its result is then no use.
  bool take_refusal() { return std::exchange(has_refused_, false); }

 private:
  codegen::Value value_of(const Register& element, DType dtype);
  codegen::Value apply_to_bools(Operation operation, codegen::Value a, codegen::Value b);
  codegen::Value apply_to_integers(Operation operation, DType dtype, codegen::Value a, codegen::Value b);
  codegen::Value apply_to_reals(Operation operation, codegen::Value a, codegen::Value b);
  codegen::Value saturated(const Register& real, DType dtype);
  codegen::Host as_host(std::function<void(std::int64_t)> failure) const;
  // Notes a refusal if the program has lanes.
  bool needs_scalars();

  codegen::Builder& code_;
  std::function<std::string()> describe_;
  bool has_refused_ = false;
};

}  // namespace dodiff::compiler
