#pragma once

#include <iosfwd>
#include <string>
#include <vector>

#include "dodiff/tensor.hpp"

namespace dodiff::testing {

// For CHECK, which prints the reason of a failure.
struct Verdict {
  std::string reason;
  explicit operator bool() const { return reason.empty(); }
};
std::ostream& operator<<(std::ostream& stream, const Verdict& verdict);

// Types and shapes agree, and so do elements: integers, NaN and infinities exactly, and others to `tolerance`,
// relative to the larger of 1 and the expected element. A failure names the worst element.
Verdict close(const Tensor& actual, const Tensor& expected, double tolerance);
Verdict close(const std::vector<Tensor>& actual, const std::vector<Tensor>& expected, double tolerance);
// The same with the usual rounding error of the tensors' type, which also allows for the cancellation in a sum by
// being relative to the median size of the expected elements.
Verdict close(const Tensor& actual, const Tensor& expected);
// The same, for values computed in `precision` whatever their own type.
Verdict close(const std::vector<Tensor>& actual, const std::vector<Tensor>& expected, DType precision = float64);

// Types, shapes and every bit agree.
Verdict same_bits(const Tensor& actual, const Tensor& expected);
Verdict same_bits(const std::vector<Tensor>& actual, const std::vector<Tensor>& expected);

}  // namespace dodiff::testing
