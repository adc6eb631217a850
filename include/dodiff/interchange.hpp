#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "dodiff/compiler.h"
#include "dodiff/io.hpp"

/// @file
/// @ingroup files
/// Imports ONNX and TensorFlow models, and exports ONNX models (see docs/guides/importing.md).
///
/// Every error message names the file.

namespace dodiff {

/// Selects the part of a model to import, and the types of its inputs. Refer to tensors by their names in the file.
struct ImportOptions {
  /// The tensors to compute. They may be any tensors, and default to the model's outputs. Only the ops that they need
  /// must be supported.
  std::vector<std::string> outputs{};
  /// The tensors that you will feed, with their types. Each becomes a placeholder, and the ops that computed it are
  /// left out. A weight stays a parameter. A name that is not in the model is ignored. If you give a model's input a
  /// different first size than it declares, the batch size becomes dynamic, as with `lift_batch`.
  std::map<std::string, TensorType, std::less<>> inputs{};
  /// Replaces a batch size that was fixed at export with the named size "batch", in the inputs and in reshape ops.
  bool lift_batch = false;
  /// Memory-maps the weights of a graph file instead of reading them. The rules of map_safetensors() apply.
  bool map_weights = false;
};

/// Reads an ONNX model with opset 26 or lower. Variables keep the tensors' names, and weights become parameters.
DODIFF_API Graph load_onnx(const FilePath& path, const ImportOptions& options = {});

/// Reads a frozen TensorFlow GraphDef. A node's first result is named after the node, and its second is "NAME:1". The
/// default outputs are the nodes that no other node reads.
DODIFF_API Graph load_tensorflow(const FilePath& path, const ImportOptions& options = {});

/// Options for save_onnx().
struct ExportOptions {
  /// If the model's tensors have more bytes than this together, the large ones go to an external data file next to the
  /// model. One ONNX file cannot exceed 2 GB, so a higher value has no effect.
  std::int64_t max_inline_bytes = 2'000'000'000;
};

/// Writes the part of the graph that computes its outputs as an ONNX model with opset 20 (see
/// docs/guides/exporting.md). The save is atomic. Variables and named sizes keep their names. If ONNX cannot express an
/// op, it throws and names the op.
DODIFF_API void save_onnx(const Graph& graph, const FilePath& path, const ExportOptions& options = {});
/// Returns the bytes of an ONNX model with all its tensors inline. Throws if they exceed 2 GB.
DODIFF_API std::string to_onnx(const Graph& graph);
/// Throws if ONNX cannot express the graph, as save_onnx() would. It writes nothing, and copies no weights.
DODIFF_API void check_onnx_export(const Graph& graph);

/// Reads a model in any supported format, which it detects from the contents. For a dodiff graph file, only the option
/// `map_weights` applies.
DODIFF_API Graph load(const FilePath& path, const ImportOptions& options);

/// Returns the paths of the other files that a model refers to: a graph file's weights, or an ONNX model's external
/// data.
DODIFF_API std::vector<std::string> weights_files(const FilePath& model);

}  // namespace dodiff
