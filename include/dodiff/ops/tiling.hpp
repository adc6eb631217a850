#pragma once

#include <cstdint>

#include "dodiff/graph.hpp"

// Ops that repeat, extend, shift and cut tensors of any type. A negative axis counts from the end.
namespace dodiff {

/// Copies of x side by side, repeats[i] of them along axis i. The shorter of `repeats` and x's shape starts with ones.
Variable tile(const Input& x, const Integers& repeats);
/// Each position of `axis` several times in a row. `repeats` is one count, or one for each position.
Variable repeat(const Input& x, const Integers& repeats, Integer axis = 0);
/// Moves elements towards the end of each axis, and those that fall off back to its start. With no axes, x is rolled
/// as if it were flat.
Variable roll(const Input& x, const Integers& shifts, const Integers& axes = {});

/// What lies beyond the ends of 1 2 3.
enum class Border : std::uint8_t {
  reflect,    ///< 3 2 | 1 2 3 | 2 1
  symmetric,  ///< 2 1 | 1 2 3 | 3 2
  edge,       ///< 1 1 | 1 2 3 | 3 3
  wrap,       ///< 2 3 | 1 2 3 | 1 2
};

/// As `pad`, but with x's own elements. A pad may be longer than its axis.
Variable pad_border(const Input& x, const Integers& pads, Border border);
/// As `pad`, but with a scalar `value`.
Variable pad_constant(const Input& x, const Integers& pads, const Operand& value);

/// Cuts `axis` into parts of the given sizes, which add up to its own. A variable may hold at most 64 of them.
Variables split_sizes(const Input& x, const Integers& sizes, Integer axis = 0);
/// x at each position of `axis`, whose size must be known, without that axis.
Variables unstack(const Input& x, Integer axis = 0);

/// Reverses the first lengths[b] positions of `axis`, for each position b of `batch_axis`.
Variable reverse_sequence(const Input& x, const Input& lengths, Integer axis = 1, Integer batch_axis = 0);

}  // namespace dodiff
