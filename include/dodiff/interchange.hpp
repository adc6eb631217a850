#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "dodiff/io.hpp"

// Other engines' model files (see docs/importing.md). Every error names the file.
namespace dodiff {

/// Which part of a model to import, and for which inputs. Tensors go by their names in the file.
struct ImportOptions {
  /// Any tensors; by default the model's outputs. Only the ops that they need have to be supported.
  std::vector<std::string> outputs{};
  /// Any tensors that will be fed. Each becomes a placeholder of this type, and what computes it is left out; a weight
  /// stays a parameter. A name that the model lacks is passed over. If a model's input is given another first size
  /// than it declares, the batch size is lifted.
  std::map<std::string, TensorType, std::less<>> inputs{};
  /// Turns a batch size that was fixed on export into the named size "batch", in the inputs and in the reshapes.
  bool lift_batch = false;
  /// Maps a graph file's weights instead of reading them, on the terms of map_safetensors.
  bool map_weights = false;
};

/// Reads an ONNX model of an opset up to 26. Variables have the tensors' names, and the weights are parameters.
Graph load_onnx(const FilePath& path, const ImportOptions& options = {});

/// Reads a frozen TensorFlow GraphDef. A node's first result has the node's name, and its second "NAME:1". By default
/// the outputs are the nodes that nothing reads.
Graph load_tensorflow(const FilePath& path, const ImportOptions& options = {});

/// Writes what computes the graph's outputs as an ONNX model of opset 20, whole or not at all (see docs/exporting.md).
/// Variables and sizes keep their names. Throws, naming the op, if ONNX cannot express one.
void save_onnx(const Graph& graph, const FilePath& path);
/// The bytes that save_onnx writes.
std::string to_onnx(const Graph& graph);

/// Reads any kind of model, which it tells by the contents. Only `map_weights` applies to a graph file.
Graph load(const FilePath& path, const ImportOptions& options);

/// The paths of the other files that a model names: a graph file's weights, or an ONNX model's external data.
std::vector<std::string> weights_files(const FilePath& model);

}  // namespace dodiff
