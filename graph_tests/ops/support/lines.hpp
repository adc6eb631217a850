#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "ops/table/op_table.hpp"

// References for ops that work on the lines along an axis.
namespace dodiff::testing {

using Line = std::vector<double>;
using Lines = std::vector<Line>;

double total(const Line& x);
double average(const Line& x);
double dot(const Line& a, const Line& b);
// The variance.
double spread(const Line& x, double correction);
double log_total_exp(const Line& x);
// Softmax, with zeros where every element is -inf.
Line probabilities(const Line& x);

// `fold` of the elements along `axes`, or along all if there are none.
Tensor fold_lines(const Tensor& x, const Sizes& axes, bool keep_dims, const std::function<double(const Line&)>& fold,
                  DType dtype = float64);

// A reference that makes each line of the result from the same line of every input, broadcast to the first.
std::function<Tensors(const Tensors&)> along(std::int64_t axis, const std::function<Line(const Lines&)>& function);

// The greatest difference between two tensors of one shape, relative to the larger of 1 and the expected element.
// NaN matches only NaN, and an infinity only itself.
double worst_error(const Tensor& actual, const Tensor& expected);
double worst_error(const Tensor& actual, const Line& expected);

}  // namespace dodiff::testing
