#pragma once

#include <cstdint>

#include "dodiff/op.hpp"

namespace dodiff::compiler {

// The op of a plan that runs a whole subgraph on each shard of a batch, a shard to a block. The batch has "units"
// equal parts, dealt to "shards" shards: "larger" is the subgraph of those that get one more, and "smaller" that of
// the others. The first "cut_inputs" inputs and "cut_outputs" outputs are cut into contiguous ranges. Every shard
// reads the other inputs whole, and has its own slice of the other outputs, along a new first axis.
const OpDef& shard_op();

}  // namespace dodiff::compiler
