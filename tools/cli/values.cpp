#include "values.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <dodiff/error.hpp>
#include <ranges>
#include <set>

namespace dodiff::tools {
namespace {

// The first element that a conversion has changed by more than a floating type's rounding, or -1.
std::int64_t first_spoiled(const Tensor& values, const Tensor& result) {
  const std::vector<double> before = values.to_vector<double>();
  const std::vector<double> after = result.to_vector<double>();
  // Doubles cannot tell large integers apart, but the way back can.
  const Tensor back = is_floating(values.dtype()) || is_floating(result.dtype()) ? values : result.cast(values.dtype());
  const std::size_t bytes = size_of(values.dtype());
  const auto element = [&](const Tensor& tensor, std::size_t at) {
    return static_cast<const char*>(tensor.bytes()) + at * bytes;
  };
  for (std::size_t at = 0; at < before.size(); ++at) {
    const bool is_kept =
        is_floating(result.dtype())
            ? std::isfinite(after[at]) || !std::isfinite(before[at])
            : before[at] == after[at] && std::memcmp(element(values, at), element(back, at), bytes) == 0;
    if (!is_kept) return static_cast<std::int64_t>(at);
  }
  return -1;
}

// The numbers of elements after which the axes of a row begin anew.
std::set<std::int64_t> axis_strides(const Sizes& row) {
  std::set<std::int64_t> strides{1};
  std::int64_t stride = 1;
  for (const std::int64_t size : std::views::reverse(row)) strides.insert(stride *= size);
  return strides;
}

}  // namespace

Tensor converted(const Tensor& values, DType dtype, std::string_view source, std::string_view receiver) {
  if (values.dtype() == dtype) return values;
  Tensor result = values.cast(dtype);
  constexpr std::int64_t kBlock = 1 << 16;
  const std::int64_t count = values.element_count();
  for (std::int64_t begin = 0; begin < count; begin += kBlock) {
    const std::int64_t end = std::min(begin + kBlock, count);
    const Tensor block = values.reshaped({count}).rows(begin, end);
    const std::int64_t at = first_spoiled(block, result.reshaped({count}).rows(begin, end));
    if (at < 0) continue;
    throw Error(fmt::format("{}: it has values that {} cannot hold, such as {} at {}", source, receiver,
                            block.rows(at, at + 1).item<double>(), position_of(begin + at, values.shape())));
  }
  return result;
}

Tensor converted_for(const Variable& variable, const Tensor& values, std::string_view source) {
  return converted(values, variable.dtype(), source, "the input " + to_string(variable));
}

std::string position_of(std::int64_t element, const Sizes& shape) {
  Sizes position(shape.size());
  for (std::size_t axis = shape.size(); axis-- > 0; element /= shape[axis]) position[axis] = element % shape[axis];
  return fmt::format("[{}]", fmt::join(position, ", "));
}

Sizes row_shape(const Variable& input) {
  const Shape shape = input.shape();
  if (!shape.has_rank()) return {-1};
  if (shape.rank() == 0) throw Error(fmt::format("the input {} has no axis of rows", to_string(input)));
  Sizes row;
  for (int axis = 1; axis < shape.rank(); ++axis) row.push_back(shape[axis].is_static() ? shape[axis].size() : -1);
  return row;
}

std::int64_t known_elements(const Sizes& shape) {
  std::int64_t count = 1;
  for (const std::int64_t size : shape) count *= size < 0 ? 1 : size;
  return count;
}

Sizes shape_for_rows(const Sizes& array, const Variable& input) {
  if (array.empty()) return {};
  if (!input.shape().has_rank()) return array.size() == 1 ? Sizes{array[0], 1} : array;
  const Sizes given(array.begin() + 1, array.end());
  Sizes row = row_shape(input);
  const auto agree = [](std::int64_t wanted, std::int64_t size) { return wanted < 0 || wanted == size; };
  if (std::ranges::equal(row, given, agree)) return array;

  // An unknown size leaves the layout open, unless the array's rows are flat.
  const auto unknown = std::ranges::count(row, -1);
  const auto is_long = [](std::int64_t size) { return size != 1; };
  const bool either_is_flat = std::ranges::count_if(given, is_long) <= 1 || std::ranges::count_if(row, is_long) <= 1;
  if (unknown > (either_is_flat ? 1 : 0)) return {};
  std::ranges::replace(row, -1, known_elements(given) / std::max<std::int64_t>(1, known_elements(row)));
  const std::set<std::int64_t> ours = axis_strides(row);
  const std::set<std::int64_t> theirs = axis_strides(given);
  if (known_elements(row) != known_elements(given)) return {};
  if (!std::ranges::includes(ours, theirs) && !std::ranges::includes(theirs, ours)) return {};
  row.insert(row.begin(), array[0]);
  return row;
}

}  // namespace dodiff::tools
