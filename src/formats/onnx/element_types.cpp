#include "formats/onnx/element_types.hpp"

#include <algorithm>
#include <array>

#include "base/message.hpp"

namespace dodiff::onnx {
namespace {

// By code, and spelled as dodiff does where it has the type.
constexpr auto kNames = std::to_array<std::string_view>(
    {"undefined", "float32",    "uint8",      "int8",         "uint16",         "int16",      "int32",
     "int64",     "string",     "bool",       "float16",      "float64",        "uint32",     "uint64",
     "complex64", "complex128", "bfloat16",   "float8e4m3fn", "float8e4m3fnuz", "float8e5m2", "float8e5m2fnuz",
     "uint4",     "int4",       "float4e2m1", "float8e8m0",   "uint2",          "int2"});

}  // namespace

std::int64_t code_of(DType dtype) { return std::ranges::find(kNames, to_string(dtype)) - kNames.begin(); }

DType dtype_of_code(std::int64_t code) {
  if (code < 0 || code >= std::ssize(kNames)) fail("the element type {} is unknown", code);
  const std::string_view name = kNames.at(static_cast<std::size_t>(code));
  for (int index = 0; index <= static_cast<int>(float64); ++index) {
    if (to_string(static_cast<DType>(index)) == name) return static_cast<DType>(index);
  }
  fail("the element type {} is not supported", name);
}

}  // namespace dodiff::onnx
