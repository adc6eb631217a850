#pragma once

#include "ops/support/rules.hpp"

// With a dilation above the stride, conv_transpose's "output_padding" may reach a whole stride. A convolution of the
// result then has more positions than the op's input. The op is the same as one whose input has zeros in those places.
namespace dodiff::ops {

// Whether the node's attributes ask for that, or may turn out to.
bool may_overhang(const OpContext& op);
// The node's input with those zeros, or the input itself.
Variable covering_input(const BuildContext& op);
// The output padding that goes with that input.
Integers remaining_padding(const BuildContext& op);

}  // namespace dodiff::ops
