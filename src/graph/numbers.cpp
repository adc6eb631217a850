#include "graph/numbers.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "base/elements.hpp"
#include "base/message.hpp"

namespace dodiff {

struct LiteralCodec {
  static Scalar number(const Variable& literal) {
    switch (static_cast<DType>(literal.generation_)) {
      case float64: return std::bit_cast<double>(literal.number_);
      case uint64: return literal.number_;
      default: return static_cast<std::int64_t>(literal.number_);
    }
  }
};

namespace {

template <class T>
T converted_number(DType from, const void* bytes) {
  T result{};
  convert_elements(from, bytes, dtype_of<T>, &result, 1);
  return result;
}

}  // namespace

Variable::Variable(Scalar number) : generation_(static_cast<std::uint32_t>(number.dtype())) {
  static_assert(static_cast<int>(boolean) == 0, "a Scalar is never a bool, so 0 is free to mark an undefined variable");
  std::memcpy(&number_, number.bytes(), sizeof number_);
}

bool Variable::is_same(const Variable& other) const {
  if (graph_ || other.graph_) return graph_ == other.graph_ && id_ == other.id_;
  return generation_ == other.generation_ && number_ == other.number_;
}

std::optional<Scalar> number_in(const Variable& variable) {
  if (!is_number(variable)) return std::nullopt;
  return variable.defined() ? LiteralCodec::number(variable) : Scalar(0);
}

double as_double(Scalar number) { return converted_number<double>(number.dtype(), number.bytes()); }

std::string number_text(Scalar number) {
  if (number.dtype() == float64) return Text(as_double(number)).value;
  return number.dtype() == int64 ? std::to_string(converted_number<std::int64_t>(int64, number.bytes()))
                                 : std::to_string(converted_number<std::uint64_t>(uint64, number.bytes()));
}

std::int64_t as_integer(Scalar number, std::string_view role) {
  if (!can_take(int64, number)) fail("the literal {} cannot be {}", number_text(number), role);
  return converted_number<std::int64_t>(number.dtype(), number.bytes());
}

bool can_take(DType dtype, Scalar number) {
  if (is_floating(dtype)) return true;
  const double value = as_double(number);
  // Converting saturates, and the largest 64-bit integers round back to these two.
  if (number.dtype() == float64 && value == (dtype == uint64 ? 0x1p64 : 0x1p63)) return false;
  return with_element(dtype, [&]<class T>(T /*type*/) {
    const T element = converted_number<T>(number.dtype(), number.bytes());
    if (converted_number<double>(dtype, &element) != value) return false;
    return number.dtype() == float64 || converted_number<std::uint64_t>(dtype, &element) ==
                                            converted_number<std::uint64_t>(number.dtype(), number.bytes());
  });
}

void store_number(Scalar number, std::string_view name, const TensorType& type, Tensor& into) {
  const bool has_rank = type.shape.has_rank();
  if (has_rank && std::ranges::any_of(type.shape.dims(), [](Dim dim) { return dim != Dim(1); })) {
    fail("\"{}\" {} needs a tensor, but is given the number {}", name, type, number_text(number));
  }
  if (!into.defined() || !into.is_unique()) into = Tensor::empty(type.dtype, has_rank ? type.shape.sizes() : Sizes{});
  convert_elements(number.dtype(), number.bytes(), type.dtype, into.bytes(), 1);
  if (!can_take(type.dtype, number) || (std::isinf(into.item<double>()) && !std::isinf(as_double(number)))) {
    fail("\"{}\" {} cannot hold the number {}", name, type, number_text(number));
  }
}

}  // namespace dodiff
