#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "c_api/handles.hpp"
#include "dodiff/by_name.hpp"
#include "dodiff/error.hpp"
#include "dodiff/io.hpp"

// From C's arguments to C++'s. Each of these throws for a wrong one, and names it.
namespace dodiff::c_api {

void require_pointer(bool is_given, Name name);
void require_array(bool is_given, std::int64_t count, Name name);

template <class T>
std::span<const T> array_of(const T* items, std::int64_t count, Name name) {
  require_array(items != nullptr, count, name);
  return {items, static_cast<std::size_t>(count)};
}

// It must be UTF-8.
std::string_view text_of(const char* text, Name name);
// Null is the empty name.
std::string_view name_of(const char* name);
// Its bytes are left to the operating system.
FilePath path_of(const char* path);

Variables variables_of(dodiff_variable* const* variables, std::int64_t count, const char* name);
// A tensor whose elements are about to be used.
Tensor readable(dodiff_tensor* tensor, Name name);
std::vector<Tensor> tensors_of(dodiff_tensor* const* tensors, std::int64_t count, const char* name);
Tensor writable(dodiff_tensor* tensor, Name name);
// Null is no options.
Attributes attributes_of(dodiff_options* options);
// Without `size_names`, or where one is null, the size is a number. `sizes` may be null if every size is named.
Dims dims_of(const std::int64_t* sizes, const char* const* size_names, std::int64_t count);

// Reads the options of dodiff_compile, and `others` with them.
CompileOptions compile_options_of(dodiff_options* options, std::vector<Setting> others = {});

// The members of a C++ enum, in the order of their C values, which start at 1 and never change.
template <class Enum, std::size_t kCount>
struct Codes {
  Enum member(std::int32_t code) const {
    if (code < 1 || std::cmp_greater(code, kCount)) throw Error(std::to_string(code) + " is not " + what);
    return members[static_cast<std::size_t>(code - 1)];
  }
  std::int32_t code(Enum member) const {
    return static_cast<std::int32_t>(std::ranges::find(members, member) - members.begin() + 1);
  }

  const char* what;
  std::array<Enum, kCount> members;
};

inline constexpr Codes<DType, DODIFF_FLOAT64> kDTypes{
    "a dodiff_dtype",
    {boolean, int8, int16, int32, int64, uint8, uint16, uint32, uint64, float16, bfloat16, float32, float64}};

inline constexpr Codes<VariableKind, DODIFF_RESULT> kVariableKinds{
    "a kind of variable",
    {VariableKind::placeholder, VariableKind::parameter, VariableKind::state, VariableKind::constant,
     VariableKind::result}};

}  // namespace dodiff::c_api
