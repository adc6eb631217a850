#include "ops/support/size.hpp"

#include <algorithm>
#include <limits>

#include "dodiff/ops/creation.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/shape.hpp"
#include "ops/support/shape_rules.hpp"

namespace dodiff::ops {

Size::Size(const Variable& variable) : variable_(as_variable(variable.graph(), variable)) {}

Size::Size(const Variable& x, std::int64_t axis) {
  if (const Dim dim = x.shape()[axis]; dim.is_static()) {
    number_ = dim.size();
  } else {
    variable_ = size_along(x, axis);
  }
}

Size::Size(const OpContext& op, std::string_view attribute) {
  const Attribute& given = op.attribute(attribute);
  *this = given.kind() == AttributeKind::variable ? Size(given.as<Variable>()) : Size(given.as<std::int64_t>());
}

std::int64_t Size::number() const { return dim().size(); }

Variable Size::scalar(const Graph& graph, DType dtype) const {
  return is_known() ? graph.constant(Tensor::scalar(number_).cast(dtype)) : cast(reshape(variable_, Sizes{}), dtype);
}

Size Size::combined(const char* op, const Size& a, const Size& b, Dim (*combine)(Dim, Dim)) {
  if (a.is_known() && b.is_known()) return combine(a.number_, b.number_).size();
  const auto operand = [](const Size& size) {
    return size.is_known() ? Operand(size.number_) : Operand(size.variable_);
  };
  return Size(apply_operands(op, {operand(a), operand(b)}));
}

Size operator+(const Size& a, const Size& b) {
  return b.is(0) ? a : Size::combined("add", a, b, [](Dim x, Dim y) { return x + y; });
}

Size operator-(const Size& a, const Size& b) {
  return b.is(0) ? a : Size::combined("subtract", a, b, [](Dim x, Dim y) { return x - y; });
}

Size operator*(const Size& a, const Size& b) {
  return a.is(1) ? b : Size::combined("multiply", a, b, [](Dim x, Dim y) { return x * y; });
}

Size operator/(const Size& a, const Size& b) {
  return b.is(1) ? a : Size::combined("floor_divide", a, b, floor_divide);
}

Size least(const Size& a, const Size& b) {
  return Size::combined("minimum", a, b, [](Dim x, Dim y) { return x.size() < y.size() ? x : y; });
}

Size greatest(const Size& a, const Size& b) {
  return Size::combined("maximum", a, b, [](Dim x, Dim y) { return x.size() > y.size() ? x : y; });
}

Integers integers_of(const SizeList& sizes) {
  const auto open = std::ranges::find_if_not(sizes, &Size::is_known);
  Sizes numbers;
  Variables parts;
  for (const Size& size : sizes) {
    numbers.push_back(size.number_);
    if (open != sizes.end()) parts.push_back(as_variable(open->variable_.graph(), size));
  }
  return parts.empty() ? Integers(numbers) : Integers(concatenate(parts));
}

Size product_of(const SizeList& sizes) {
  Size result = 1;
  for (const Size& size : sizes) result = result * size;
  return result;
}

SizeList axis_sizes(const Variable& x, int begin, int end) {
  SizeList sizes;
  for (int axis = begin; axis < (end > 0 ? end : x.rank() + end); ++axis) sizes.emplace_back(x, axis);
  return sizes;
}

SizeList listed_sizes(const Graph& graph, const Integers& integers) {
  if (const std::optional<Sizes> known = literal(integers)) return {known->begin(), known->end()};
  const Variable all = as_variable(graph, integers);
  SizeList sizes;
  for (const std::int64_t i : iota(all.shape()[0].size())) sizes.emplace_back(slice(all, i, i + 1));
  return sizes;
}

SizeList operator|(SizeList first, const SizeList& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

DType counting_type(const Size& count, DType dtype) {
  return count.is_known() && count.number() <= (1 << std::numeric_limits<float>::digits) ? dtype : float64;
}

Variable reshaped(const Variable& x, const SizeList& sizes) { return reshape(x, integers_of(sizes)); }

Variable filled(const Variable& like, const SizeList& sizes, double value) {
  return full(like.graph(), like.dtype(), integers_of(sizes), value);
}

Variable sliced(const Variable& x, std::int64_t axis, const Size& begin, const Size& end) {
  return slice(x, begin, end, axis);
}

}  // namespace dodiff::ops
