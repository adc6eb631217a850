#include "formats/onnx/element_types.hpp"

#include <array>

#include "formats/import/type_codes.hpp"

namespace dodiff::onnx {
namespace {

constexpr auto kNames = std::to_array<std::string_view>(
    {"undefined", "float32",    "uint8",      "int8",         "uint16",         "int16",      "int32",
     "int64",     "string",     "bool",       "float16",      "float64",        "uint32",     "uint64",
     "complex64", "complex128", "bfloat16",   "float8e4m3fn", "float8e4m3fnuz", "float8e5m2", "float8e5m2fnuz",
     "uint4",     "int4",       "float4e2m1", "float8e8m0",   "uint2",          "int2"});

}  // namespace

std::int64_t code_of(DType dtype) { return TypeCodes{kNames}.code_of(dtype); }

DType dtype_of_code(std::int64_t code) { return TypeCodes{kNames}.dtype_of(code); }

}  // namespace dodiff::onnx
