#pragma once

#include <cstdint>
#include <span>

#include "dodiff/op.hpp"

// How one use of an op is run on concrete shapes. The interpreter and the compiler share it.
namespace dodiff {

enum class Route : std::uint8_t {
  nothing,  // every result is empty, and there is no index to check
  view,
  loop,
  kernel,
  widening,       // the same op in float32, between casts
  decomposition,  // also for results whose sizes the shape rule cannot tell
};

// Whether the op, or its decomposition, may refuse an index among these inputs. It then runs even for an empty result.
bool has_indices_to_check(const InferContext& op);

// Throws if there is none.
Route route_of(const InferContext& op, std::span<const TensorType> outputs);

constexpr bool is_expanded(Route route) { return route == Route::widening || route == Route::decomposition; }
// Adds the nodes that stand for an op of such a route.
Variables expand(Route route, const BuildContext& op, std::span<const TensorType> outputs);

// Where the result of a view lies in its input, which is row-major.
Layout view_of(const KernelContext& op);

// The kernel of an op of a route that is not expanded. A view's is a copy.
Kernel bind_kernel(Route route, const KernelContext& op);

// Makes a row-major copy of elements that lie at `layout` in input 0.
Kernel copy_kernel(const TensorType& type, const Layout& layout);

}  // namespace dodiff
