#pragma once

#include "graph/builtin.hpp"

// The built-in ops with which graphs compute sizes.
namespace dodiff::compiler::size_ops {

inline constinit const BuiltinOp equal("equal");
inline constinit const BuiltinOp floor_divide("floor_divide");
inline constinit const BuiltinOp greater("greater");
inline constinit const BuiltinOp greater_equal("greater_equal");
inline constinit const BuiltinOp integers("integers");
inline constinit const BuiltinOp less("less");
inline constinit const BuiltinOp less_equal("less_equal");
inline constinit const BuiltinOp mod("mod");
inline constinit const BuiltinOp not_equal("not_equal");

}  // namespace dodiff::compiler::size_ops
