#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "graph/graph_data.hpp"

namespace dodiff::train {

// How the names of an adapter's two matrices end. They are those that PyTorch's PEFT library saves.
inline constexpr std::string_view kAdapterDown = ".lora_A.weight";
inline constexpr std::string_view kAdapterUp = ".lora_B.weight";

// A product of some input with a matrix that is computed from stored values alone.
struct LinearLayer {
  Variable result;
  Variable input;
  // The product's operand, and then the first input of each node that it comes from. So the last one is stored.
  Variables matrix_sources;
  // Whether the operand is `[out, in]`, rather than `[in, out]`.
  bool is_transposed = false;

  const Variable& matrix() const { return matrix_sources.front(); }
  std::int64_t inputs() const { return matrix().shape()[is_transposed ? 1 : 0].size(); }
  std::int64_t outputs() const { return matrix().shape()[is_transposed ? 0 : 1].size(); }
  // Adds the layer's node again, with this operand.
  Variable with_matrix(const Variable& operand) const;
};

// Returns the linear layers of the forward pass, outside branches and loops. An adapter's own products are left out.
std::vector<LinearLayer> linear_layers(const Graph& graph);

// A layer with an adapter, whose result is `layer.result + scale * input downᵀ upᵀ`.
struct AdaptedLayer {
  LinearLayer layer;
  Variable result;
  Variable down;
  Variable up;
  Variable scale;
};

// Adds the nodes of an adapter to a copy of the layer, and returns the sum.
Variable with_adapter(const LinearLayer& layer, const Variable& down, const Variable& up, double scale, double dropout);
// Finds what with_adapter has built.
std::vector<AdaptedLayer> adapted_layers(const Graph& graph);

}  // namespace dodiff::train
