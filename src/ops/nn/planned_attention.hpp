#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "dodiff/op.hpp"
#include "kernels/attention/attention.hpp"

// The form that attention has in a plan. These ops are not registered. Unlike `attention` and `attention_bp`, they take
// a mask in small parts, and pass the forward pass's statistics to the backward pass.
namespace dodiff::ops {

// The optional inputs, which come last and in this order. kernels::Attention says what they mean.
enum MaskPart : std::uint8_t {
  kInsideBias,
  kInsideKept,
  kOutsideBias,
  kOutsideKept,
  kStarts,
  kStops,
  kFactors,
  kDrawKey,
  kDrawHeads,
  kMaskParts
};
using MaskParts = std::array<Variable, kMaskParts>;

// From (query, key, value), where the query has every batch axis. Its attributes are attention's, and then:
//   "parts"       a bit for each MaskPart that it has
//   "factors"     two numbers, by which the query and the key are taken to be multiplied
//   "statistics"  whether it has that second output
//   "stream"      that of dropout's draws, and
//   "dropout"     its rate and its factor
const OpDef& planned_attention_op();
// From (query, key, value, gradient, result, statistics), with the same attributes. It gives the gradients at the
// multiplied query and key.
const OpDef& planned_attention_bp_op();

// For a node of any of the four ops. `parts` has a bit for each MaskPart that it has.
kernels::Attention attention_problem(const KernelContext& op, std::int64_t parts);
kernels::Attention::Operand attention_operand(const KernelContext& op, std::size_t input);

}  // namespace dodiff::ops
