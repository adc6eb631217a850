#pragma once

#include <cstddef>

#include "dodiff/variable.hpp"

// The ops whose result depends on the mode. Each runs in inference mode unless its attribute `training` is set, which
// transforms/modes.cpp does for a training step. Their derivatives are made of the same ops, so that a derivative
// follows the mode of its forward op, whenever it was built.
namespace dodiff {

// The inputs of batch_norm_layer. Those of batch_norm_mode are the same, without x.
enum BatchNormInput : std::size_t { kNormScale = 1, kNormBias = 2, kNormMean = 3, kNormVariance = 4 };

// Adds a dropout_layer node that has a random stream of its own.
Variable dropout_layer(const Variable& x, double rate, bool training = false);

// Gives a key and a stream to each dropout_layer node of the graph that has none, as in a graph file of version 1.
void add_dropout_keys(GraphData& graph);

}  // namespace dodiff
