#pragma once

#include "graph/graph_data.hpp"

// The passes for convolutions and batch norms. Each returns whether it changed the function.
namespace dodiff::compiler {

// Folds a batch norm with constant statistics into the constant weights of the convolution before it.
bool fold_batch_norms(SubgraphData& function);
// Has the kernels of batch norm in training apply the relu or relu6 after it, forward and backward.
bool rectify_batch_norms(SubgraphData& function);
// Packs each convolution's weights in a step of their own, or now if they are constant. The convolution takes in the
// bias and the relu or relu6 after it.
bool pack_convolutions(SubgraphData& function);

// A part of `lower`: what stands for the results of batch_norm_training or its backward op. It gives nothing for any
// other node, or where the decomposition is faster. Common subexpression elimination then lets the two ops share their
// statistics. Channels that do not lie last cost transposes, which cancel only if the function `convolves`.
Variables lower_batch_norm(const GraphData& graph, const NodeData& node, const Variables& operands, bool convolves);

}  // namespace dodiff::compiler
