#pragma once

#include <cstddef>
#include <map>
#include <string>

#include "formats/import/batch.hpp"
#include "formats/import/known_values.hpp"
#include "formats/onnx/tensors.hpp"

namespace dodiff::onnx {

// What all the scopes of one import share.
struct Context {
  Graph graph{};
  BatchLift batch;
  KnownValues known{};
  // The weights that subgraphs hold. They are made once, however often a subgraph is built.
  std::map<const StoredTensor*, Variable> inner_weights{};
  // Subgraphs and their nodes, each counted whenever it is built.
  std::size_t built = 0;
  // Quantised results of subgraphs, whose surrogates cannot leave with them.
  std::size_t enclosed_surrogates = 0;
  // dodiff wrote the model, so each carry of a loop keeps its shape.
  bool has_steady_loops = false;
  // What the model declares of its outputs, by name.
  std::map<std::string, Shape> output_shapes{};
};

}  // namespace dodiff::onnx
