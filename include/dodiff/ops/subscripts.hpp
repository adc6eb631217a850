#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <utility>
#include <variant>
#include <vector>

#include "dodiff/compiler.h"
#include "dodiff/graph.hpp"
#include "dodiff/ops/scatter.hpp"

/// @file
/// @ingroup ops
/// NumPy-style indexing.
///
/// NumPy's `x[1, 2:, ..., None, rows]` is written `x[{1, Slice{.start = 2}, ellipsis, new_axis, rows}]`.

namespace dodiff {

/// A range along one axis, like NumPy's `start:stop:step`. Each bound is an integer, a named size or an integer
/// variable. `Slice{}` selects the whole axis.
struct Slice {
  /// The first position.
  std::optional<Integers> start{};
  /// The end of the range, which is not included.
  std::optional<Integers> stop{};
  /// The distance between positions. A negative step goes backwards.
  std::int64_t step = 1;
};

/// The subscripts that select no positions.
enum class Placemark : std::uint8_t {
  ellipsis,  ///< Stands for all axes that the other subscripts do not cover, like NumPy's ellipsis.
  new_axis,  ///< Inserts an axis of size 1, like NumPy's `None`.
};
using enum Placemark;

/// One subscript: an index, a Slice, a Placemark, or a variable that holds indices or a bool mask.
///
/// Variables are broadcast against each other. If they are adjacent in the list, their axes replace the axes that they
/// index. Otherwise their axes come first in the result.
struct Subscript : std::variant<Integer, Slice, Placemark, Variable> {
  /// @{
  /// Holds the given subscript. A literal must be a whole number, and becomes an Integer.
  template <std::convertible_to<Integer> T>
  Subscript(const T& index, SourceLocation where = SourceLocation::current())
      : variant(std::in_place_type<Integer>, index), location(where) {}
  template <VariableLike T>
  Subscript(const T& indices, SourceLocation where = SourceLocation::current()) : Subscript(where, indices) {}
  Subscript(Slice slice, SourceLocation where = SourceLocation::current())
      : variant(std::move(slice)), location(where) {}
  Subscript(Placemark mark, SourceLocation where = SourceLocation::current()) : variant(mark), location(where) {}
  /// @}

  /// The caller's source line, for the nodes that `Variable::operator[]` adds.
  SourceLocation location;

 private:
  DODIFF_API Subscript(SourceLocation where, const Variable& indices);
};

/// Returns `x[subscripts]`. The rank of `x` must be known.
DODIFF_API Variable subscript(const Input& x, const std::vector<Subscript>& subscripts);
/// Returns a copy of `x` after `x[subscripts] = values`. `mode` selects another operation, such as adding. `values` is
/// broadcast.
DODIFF_API Variable subscript_update(const Input& x, const std::vector<Subscript>& subscripts, const Operand& values,
                                     ScatterMode mode = ScatterMode::replace);

}  // namespace dodiff
