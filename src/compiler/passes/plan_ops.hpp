#pragma once

#include "dodiff/op.hpp"

// Ops that only plans have. They are not registered and a user's op may share a name, so tell them by their address.
namespace dodiff::compiler {

// Runs a whole subgraph on each shard of a batch, a shard to a block. The batch has "units" equal parts, dealt to
// "shards" shards: "larger" is the subgraph of those that get one more, and "smaller" that of the others. The first
// "cut_inputs" inputs and "cut_outputs" outputs are cut into contiguous ranges. Every shard reads the other inputs
// whole, and has its own slice of the other outputs, along a new first axis.
const OpDef& shard_op();

// The same for symbolic sizes. Its "body" takes any number of units, as the first axis of the inputs that are cut. Its
// kernel chooses the number of shards from the "costs" for each element of the first input, and adds up the shards'
// slices itself. With one shard, the body has all the threads.
const OpDef& open_shard_op();

// A product by weights that are already packed. Its attributes are matmul's, and then the sizes of the weights.
const OpDef& packed_matmul_op();

// A large gather along the first axis, with which a region of shards may start. Each shard has some of the indices.
const OpDef& gather_rows_op();

// A scan that gives each thread some rows of its batch for all steps.
const OpDef& split_scan_op();
// The same for symbolic sizes. It also has the body for any number of rows, and the costs that choose the parts.
const OpDef& open_split_scan_op();

}  // namespace dodiff::compiler
