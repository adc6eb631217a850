#pragma once

#include <cstdint>
#include <string>

#include "dodiff/dtype.hpp"
#include "formats/file/json.hpp"

// Elements to and from JSON, to the bit and in any locale.
namespace dodiff {

// Throws if the value is not one of that type.
void read_element(const Json& value, DType dtype, void* element);
std::int64_t integer_of(const Json& value);

// The fewest digits that read back as the same element.
std::string json_element(DType dtype, const void* element);

}  // namespace dodiff
