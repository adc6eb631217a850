#pragma once

#include <string>
#include <vector>

#include "dodiff/compiler.h"
#include "dodiff/io.hpp"

/// @file
/// @ingroup files
/// Finds, saves and loads a model's weights by name (see docs/guides/fine-tuning.md).
///
/// The *weights* of a graph are its parameters, its state, and its named constants of rank 1 or more, such as frozen
/// parameters. The random state and the state of optimisers are not weights.
///
/// PyTorch's exporters store the weight of a linear layer transposed, under a name such as "onnx::MatMul_123". The
/// functions here give and take such a weight with the name and the shape that it has in PyTorch.

namespace dodiff {

/// Returns the name under which a weight is found, saved and loaded. It is the variable's own name, unless an exporter
/// made that up and the importer has recovered the original, such as "layers.0.q_proj.weight".
DODIFF_API std::string weight_name(const Variable& weight);

/// Returns the weights that match any of the patterns, in the order in which they were added. Throws if a pattern
/// matches nothing.
///
/// Dots and slashes divide a name into parts. A pattern matches a run of whole parts anywhere in the name, and `*`
/// stands for any text within a part. So "layers.1" and "*_proj" both match "model.layers.1.q_proj.weight", and
/// "layers.1" does not match "model.layers.10.norm.weight".
DODIFF_API Variables find_weights(const Graph& graph, const std::vector<std::string>& patterns);
/// Returns the parameters that match any of the patterns, as find_weights() does.
DODIFF_API Variables find_parameters(const Graph& graph, const std::vector<std::string>& patterns);

/// Writes all weights of the graph to a safetensors file.
DODIFF_API void save_weights(const Graph& graph, const FilePath& path);
/// Writes only these weights to a safetensors file.
DODIFF_API void save_weights(const Variables& weights, const FilePath& path);

/// Options for load_weights().
struct LoadWeightsOptions {
  /// Accepts a file that lacks some of the weights. Those keep their values.
  bool allow_missing = false;
  /// Accepts a file with tensors that match no weight. Those are ignored.
  bool allow_unexpected = false;
};

/// The result of load_weights(). Each list is sorted.
struct WeightsReport {
  /// The names of the weights that were set.
  std::vector<std::string> loaded{};
  /// The names of the weights that the file lacks.
  std::vector<std::string> missing{};
  /// The names of the file's tensors that match no weight.
  std::vector<std::string> unexpected{};
};

/// Sets the graph's weights from the tensors of the same names in a safetensors file. A floating-point tensor is
/// converted to its weight's floating-point type. Any other difference in type or shape is an error, and so are missing
/// and unexpected names unless the options allow them. A call that throws changes nothing.
///
/// If a constant gets a new value, the functions that were compiled with it throw until you compile them again.
DODIFF_API WeightsReport load_weights(const Graph& graph, const FilePath& path, const LoadWeightsOptions& options = {});
/// Sets the graph's weights from tensors in memory, which it copies. Use it to rename a file's tensors first.
DODIFF_API WeightsReport load_weights(const Graph& graph, const NamedTensors& tensors,
                                      const LoadWeightsOptions& options = {});
/// Sets only these weights from a safetensors file. Any other tensor in the file is unexpected.
DODIFF_API WeightsReport load_weights(const Variables& weights, const FilePath& path,
                                      const LoadWeightsOptions& options = {});

}  // namespace dodiff
