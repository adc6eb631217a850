#pragma once

#include <span>
#include <string>
#include <string_view>

#include "dodiff/op.hpp"

namespace dodiff {

// The user's op whose record has one of these names in `field`, or null. An earlier name wins over a later one, and two
// ops with the same name are an error. Built-in ops do not count: one that has no converter differs from the format's.
const OpDef* user_op_with(std::string OpDef::* field, std::span<const std::string> names);

// The kind of one of the op's attributes. Throws if it has no such attribute: ignoring one could change the result.
AttributeKind declared_kind(const OpDef& op, std::string_view attribute);

}  // namespace dodiff
