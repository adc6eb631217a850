#pragma once

#include <optional>
#include <span>
#include <vector>

#include "graph/graph_data.hpp"

// The passes from graph to graph. Each has a file of its own, and pipeline.cpp lists them in order. A pass returns
// whether it changed the function.
namespace dodiff::compiler {

// Shape inference and constant folding: infers every node again for these inputs, and turns whatever follows from
// constants and shapes alone into a constant. Without inputs, it only folds.
SubgraphData specialize(const SubgraphData& function, std::span<const Facts> inputs = {});

// Puts the fused op in place of a spelled-out GELU, layer norm, RMS norm, rotary embedding, softmax or attention.
bool fuse_idioms(SubgraphData& function);

// Replaces each op that has no kernel for its inputs by its decomposition, and folds again.
bool lower(SubgraphData& function);

// Makes each node with an effect wait for the one before it, so that no later pass can change their order.
bool order_effects(SubgraphData& function);

// Whether a node cannot be planned until the values of some of its inputs are known.
bool waits_for_data(const GraphData& graph, const NodeData& node);

// A part of a function that is planned by itself, for the types of its own inputs.
struct Stage {
  struct Source {
    std::size_t place;  // among the remainder's values
    bool is_last_read;
  };
  SubgraphData function;
  // For each input: whether the plan depends on its value, and where that value lies.
  std::vector<bool> by_value{};
  std::vector<Source> sources{};
};

// What is left of a function after the part that can be planned now. Its values are that part's inputs and outputs,
// and then the outputs of each stage but the last, whose outputs are the function's.
struct Remainder {
  SubgraphData function;
  std::size_t value_count = 0;
  std::vector<Stage> stages{};
};
// Cuts off the nodes that wait for data, and all that follow from them. The function's outputs become what they read.
std::optional<Remainder> split_dynamic(SubgraphData& function);

// The rest need every shape to be static or symbolic. One that needs numbers throws NotYetKnown for a symbolic size.

// Local rewrites that keep every value, such as dropping a reshape that changes nothing.
bool simplify(SubgraphData& function);
// Turns a sum of slice_bp into one concatenation, or into a few if they overlap.
bool join_slices(SubgraphData& function);
// Gives attention its mask in small parts and its keys without their repeats, and lets its gradient reuse its results.
bool plan_attention(SubgraphData& function);
// Turns a sum of thin matrix products into one product.
bool join_products(SubgraphData& function);
// Moves products before a large gather that repeats rows, or after such a scatter_add, where they have fewer rows.
bool shrink_products(SubgraphData& function);
// Turns such a scatter_add, with any gather and weights before it, into one sum for each row.
bool group_scatters(SubgraphData& function);
// Packs once the weights that many products share.
bool pack_shared_weights(SubgraphData& function);
// Common subexpression elimination.
bool merge(SubgraphData& function);
// Moves transposes down through the ops that work in any layout, until they cancel.
bool choose_layouts(SubgraphData& function);
// Turns each region of tiny tensors, with its loops and branches, into one register program.
bool unroll_scalars(SubgraphData& function);
// The same for a region that does a small computation for each row of a batch. The rows become vector lanes.
bool unroll_lanes(SubgraphData& function);
// Runs chains of nodes on one shard of the batch at a time, where that is faster than running each on all of it.
bool shard(SubgraphData& function);

// The passes on loops, in the order in which they help each other.

// Runs once the scans that make the same carries, such as a loop and the copy of it that its gradient added. It
// also joins branches on one predicate, if the later ones read nothing new.
bool merge_loops(SubgraphData& function);
// Specialises and tidies each loop's body. The passes below look into bodies, and need this first.
bool specialize_loops(SubgraphData& function);
// Drops the results, carries and sequences that nothing needs.
bool prune_loops(SubgraphData& function);
// Loop-invariant code motion.
bool hoist_invariants(SubgraphData& function);
// Makes one product before a scan of the small ones that follow from its slices alone.
bool hoist_projections(SubgraphData& function);
// Makes one product after a scan of those that it only adds up or stacks.
bool sink_products(SubgraphData& function);
// Packs a matrix once that every iteration multiplies by.
bool pack_weights(SubgraphData& function);
// Gives each thread some rows of a scan's batch for all steps, so that threads neither wait nor share data.
bool split_scans(SubgraphData& function);

}  // namespace dodiff::compiler
