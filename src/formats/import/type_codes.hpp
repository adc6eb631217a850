#pragma once

#include <algorithm>
#include <span>
#include <string_view>

#include "base/message.hpp"
#include "dodiff/dtype.hpp"

namespace dodiff {

// The numbers by which a format knows element types.
struct TypeCodes {
  std::int64_t code_of(DType dtype) const { return std::ranges::find(names, to_string(dtype)) - names.begin(); }

  DType dtype_of(std::int64_t code) const {
    if (code < 0 || code >= std::ssize(names)) fail(ErrorKind::unsupported, "the element type {} is unknown", code);
    for (int index = 0; index <= static_cast<int>(float64); ++index) {
      if (code_of(static_cast<DType>(index)) == code) return static_cast<DType>(index);
    }
    fail(ErrorKind::unsupported, "the element type {} is not supported", names[static_cast<std::size_t>(code)]);
  }

  // By code, and spelled as dodiff does where it has the type.
  std::span<const std::string_view> names;
};

}  // namespace dodiff
