#pragma once

#include "kernels/index/gather.hpp"
#include "ops/support/rules.hpp"

// What gathers and scatters share. Their inputs are x, the indices and any updates.
namespace dodiff::ops {

// The attribute "axis", counted from the front of the first input.
int axis_of(const InferContext& op);
// An attribute that gives the size of an axis.
Dim size_attribute(const InferContext& op, std::string_view name);

// The shapes of what gather and gather_elements pick.
Shape gathered_shape(const InferContext& op);
Shape gathered_elements_shape(const InferContext& op);
// How a scatter op of any kind applies its updates.
ScatterMode scatter_mode(const OpContext& op);
kernels::Indexing indexing_of(const KernelContext& op, bool elements);
// The `count` positions from the scalar `start` on, for a gather or a scatter along x's axis. That op rejects them if
// they do not fit.
Variable window_positions(const Variable& x, std::int64_t axis, const Variable& start, const Integers& count);
// The kernel rule of the scatters.
Kernel bind_scatter(const KernelContext& op, bool elements, ScatterMode mode);
// The batching rule of the ops that pick slices.
std::vector<Batched> batch_slices(const BatchContext& op);

}  // namespace dodiff::ops
