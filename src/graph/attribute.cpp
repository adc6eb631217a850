#include "dodiff/attribute.hpp"

#include <algorithm>
#include <array>
#include <bit>

#include "base/message.hpp"
#include "graph/numbers.hpp"

namespace dodiff {
namespace {

bool same_bits(double a, double b) { return std::bit_cast<std::uint64_t>(a) == std::bit_cast<std::uint64_t>(b); }

std::string text_of(bool flag) { return flag ? "true" : "false"; }
std::string text_of(const std::string& text) { return '"' + text + '"'; }
std::string text_of(const Subgraph& /*subgraph*/) { return "subgraph"; }
std::string text_of(const Variable& variable) { return variable.defined() ? '"' + variable.name() + '"' : "?"; }
template <class T>
std::string text_of(const T& value) {
  return Text(value).value;
}
template <class T>
std::string text_of(const std::vector<T>& list) {
  std::vector<std::string> parts;
  parts.reserve(list.size());
  for (const T& item : list) parts.push_back(text_of(item));
  return '[' + join(parts) + ']';
}

Attribute simplest(const Dims& dims) {
  if (!std::ranges::all_of(dims, &Dim::is_static)) return dims;
  Sizes sizes(dims.size());
  std::ranges::transform(dims, sizes.begin(), &Dim::size);
  return sizes;
}

}  // namespace

std::string_view to_string(AttributeKind kind) {
  constexpr std::array kNames{
      "an integer",         "a real",          "a boolean",          "a type",          "a string",
      "a list of integers", "a list of reals", "a list of booleans", "a list of types", "a subgraph",
      "a variable",         "a list of sizes"};
  return kNames.at(static_cast<std::size_t>(kind));
}

Attribute::Attribute(std::int64_t value) : value_(value) {}
Attribute::Attribute(double value) : value_(value) {}
Attribute::Attribute(bool value) : value_(value) {}
Attribute::Attribute(DType value) : value_(value) {}
Attribute::Attribute(const char* value) : value_(std::string(value)) {}
Attribute::Attribute(std::string value) : value_(std::move(value)) {}
Attribute::Attribute(Sizes value) : value_(std::move(value)) {}
Attribute::Attribute(std::vector<double> value) : value_(std::move(value)) {}
Attribute::Attribute(std::vector<bool> value) : value_(std::move(value)) {}
Attribute::Attribute(std::vector<DType> value) : value_(std::move(value)) {}
Attribute::Attribute(Subgraph value) : value_(std::move(value)) {}
Attribute::Attribute(Variable value) {
  if (!value.is_literal()) {
    value_ = std::move(value);
  } else if (const Scalar number = *number_in(value); can_take(int64, number)) {
    value_ = as_integer(number, "an attribute");
  } else {
    value_ = as_double(number);
  }
}
Attribute::Attribute(Dims value) : value_(std::move(value)) {}
Attribute::Attribute(const Attribute& other) = default;
Attribute::Attribute(Attribute&& other) noexcept = default;
Attribute& Attribute::operator=(const Attribute& other) = default;
Attribute& Attribute::operator=(Attribute&& other) noexcept = default;
Attribute::~Attribute() = default;

template <class T>
const T& Attribute::as() const {
  if (const T* value = std::get_if<T>(&value_)) return *value;
  const AttributeKind wanted = Attribute(T{}).kind();
  if (kind() >= AttributeKind::variable && (wanted == AttributeKind::integer || wanted == AttributeKind::integers)) {
    throw NotYetKnown("an attribute that comes from a variable is not known until the graph runs");
  }
  fail("the attribute is {}, not {}", kind(), wanted);
}
template DODIFF_API const std::int64_t& Attribute::as() const;
template DODIFF_API const double& Attribute::as() const;
template DODIFF_API const bool& Attribute::as() const;
template DODIFF_API const DType& Attribute::as() const;
template DODIFF_API const std::string& Attribute::as() const;
template DODIFF_API const Sizes& Attribute::as() const;
template DODIFF_API const std::vector<double>& Attribute::as() const;
template DODIFF_API const std::vector<bool>& Attribute::as() const;
template DODIFF_API const std::vector<DType>& Attribute::as() const;
template DODIFF_API const Subgraph& Attribute::as() const;
template DODIFF_API const Variable& Attribute::as() const;
template DODIFF_API const Dims& Attribute::as() const;

bool Attribute::operator==(const Attribute& other) const {
  if (kind() != other.kind()) return false;
  if (kind() == AttributeKind::real) return same_bits(as<double>(), other.as<double>());
  if (kind() == AttributeKind::reals) {
    return std::ranges::equal(as<std::vector<double>>(), other.as<std::vector<double>>(), same_bits);
  }
  const auto equals = [&]<class T>(const T& value) {
    if constexpr (std::same_as<T, Variable>) {
      return value.is_same(std::get<T>(other.value_));
    } else {
      return value == std::get<T>(other.value_);
    }
  };
  return std::visit(equals, value_);
}

std::string to_string(const Attribute& attribute) {
  switch (attribute.kind()) {
    case AttributeKind::integer: return text_of(attribute.as<std::int64_t>());
    case AttributeKind::real: return text_of(attribute.as<double>());
    case AttributeKind::flag: return text_of(attribute.as<bool>());
    case AttributeKind::type: return text_of(attribute.as<DType>());
    case AttributeKind::text: return text_of(attribute.as<std::string>());
    case AttributeKind::integers: return text_of(attribute.as<Sizes>());
    case AttributeKind::reals: return text_of(attribute.as<std::vector<double>>());
    case AttributeKind::flags: return text_of(attribute.as<std::vector<bool>>());
    case AttributeKind::types: return text_of(attribute.as<std::vector<DType>>());
    case AttributeKind::subgraph: return text_of(attribute.as<Subgraph>());
    case AttributeKind::variable: return text_of(attribute.as<Variable>());
    case AttributeKind::dims: break;
  }
  return text_of(attribute.as<Dims>());
}

Integers::Integers(Variable variable)
    : Attribute(variable.is_literal() ? Attribute(Sizes{as_integer(*number_in(variable), "an axis or a size")})
                                      : Attribute(std::move(variable))) {}

Integers::Integers(const Dims& dims) : Attribute(simplest(dims)) {}

}  // namespace dodiff
