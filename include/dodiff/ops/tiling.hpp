#pragma once

#include <cstdint>

#include "dodiff/compiler.h"
#include "dodiff/graph.hpp"

/// @file
/// @ingroup ops
/// Ops that repeat, pad, shift and split tensors of any element type. A negative axis counts from the end.

namespace dodiff {

/// Repeats the whole of `x`, `repeats[i]` times along axis i. If `repeats` and the shape of `x` differ in length, the
/// shorter one is extended with leading ones.
DODIFF_API Variable tile(const Input& x, const Integers& repeats);
/// Repeats each position along `axis` several times in a row. `repeats` is a single count, or one count for each
/// position.
DODIFF_API Variable repeat(const Input& x, const Integers& repeats, Integer axis = 0);
/// Shifts the elements towards the end of each axis. Elements that pass the end wrap around to the start. With no axes,
/// `x` is shifted as if it were flattened.
DODIFF_API Variable roll(const Input& x, const Integers& shifts, const Integers& axes = {});

/// Selects how pad_border() extends an axis. The examples pad `1 2 3` with two elements on each side.
enum class Border : std::uint8_t {
  reflect,    ///< 3 2 | 1 2 3 | 2 1
  symmetric,  ///< 2 1 | 1 2 3 | 3 2
  edge,       ///< 1 1 | 1 2 3 | 3 3
  wrap,       ///< 2 3 | 1 2 3 | 1 2
};

/// Works like pad(), but fills the padding with elements of `x`. The padding may be longer than its axis.
DODIFF_API Variable pad_border(const Input& x, const Integers& pads, Border border);
/// Works like pad(), but fills the padding with the scalar `value`.
DODIFF_API Variable pad_constant(const Input& x, const Integers& pads, const Operand& value);

/// Splits `x` along `axis` into parts with the given sizes, which must add up to the size of the axis. If `sizes` is a
/// variable, it may hold at most 64 sizes.
DODIFF_API Variables split_sizes(const Input& x, const Integers& sizes, Integer axis = 0);
/// Returns each slice of `x` along `axis`, with that axis removed. The size of the axis must be known.
DODIFF_API Variables unstack(const Input& x, Integer axis = 0);

/// Reverses the first `lengths[b]` positions along `axis`, for each position b along `batch_axis`.
DODIFF_API Variable reverse_sequence(const Input& x, const Input& lengths, Integer axis = 1, Integer batch_axis = 0);

}  // namespace dodiff
