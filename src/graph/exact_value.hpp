#pragma once

#include <optional>
#include <string_view>

#include "dodiff/attribute.hpp"

// A real attribute named "value" stands for an element of any type. It holds a whole number that a double would round
// as the text of its digits.
namespace dodiff {

inline constexpr std::string_view kValueAttribute = "value";

Attribute value_attribute(Scalar value);
Scalar value_of(const Attribute& attribute);

// The attribute for these digits, if they are an int64 or a uint64 that a double would round.
std::optional<Attribute> long_value(std::string_view digits);
// The same for an attribute that is an integer or a text.
std::optional<Attribute> long_value(const Attribute& given);

}  // namespace dodiff
