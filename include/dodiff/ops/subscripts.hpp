#pragma once

#include <cstdint>
#include <optional>
#include <variant>
#include <vector>

#include "dodiff/graph.hpp"
#include "dodiff/ops/scatter.hpp"

// NumPy's subscripts: x[1, 2:, ..., None, rows] is subscript(x, {1, Slice{.start = 2}, ellipsis, new_axis, rows}).
namespace dodiff {

/// start:stop:step. A bound is an integer, a named size or an integer variable; Slice{} is the whole axis.
struct Slice {
  std::optional<Integers> start{};
  std::optional<Integers> stop{};
  std::int64_t step = 1;
};

enum class Placemark : std::uint8_t {
  ellipsis,  ///< as many whole axes as the other subscripts leave
  new_axis,  ///< an axis of size 1
};
using enum Placemark;

/// A position, a Slice, a Placemark, or a variable of positions or of bool. Variables are broadcast against each
/// other; their axes replace those that they index if they are neighbours, and else come first.
using Subscript = std::variant<Integer, Slice, Placemark, Variable>;

/// x[subscripts]. x must have a rank.
Variable subscript(const Input& x, const std::vector<Subscript>& subscripts);
/// A copy of x after x[subscripts] = values, or after adding them and so on. `values` is broadcast.
Variable subscript_update(const Input& x, const std::vector<Subscript>& subscripts, const Operand& values,
                          ScatterMode mode = ScatterMode::replace);

}  // namespace dodiff
