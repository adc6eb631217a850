#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "dodiff/compiler.h"
#include "dodiff/graph.hpp"

/// @file
/// @ingroup files
/// Saves and loads graphs and tensors.
///
/// Every save is atomic: if it fails or the process is killed, the previous file stays intact. Loading makes a copy, so
/// later changes to the file do not affect it. Every error message names the file.

namespace dodiff {

/// An argument that names a file. It accepts a string or a `std::filesystem::path`. On Windows, a string is UTF-8.
class FilePath {
 public:
  /// @{
  /// Stores a copy of `path`.
  FilePath(const char* path) : text_(path) {}
  FilePath(std::string path) : text_(std::move(path)) {}
  FilePath(std::string_view path) : text_(path) {}
  template <class Path>
    requires requires(const Path& path) { path.u8string(); }
  FilePath(const Path& path) {
    const auto text = path.u8string();
    text_.assign(text.begin(), text.end());
  }
  /// @}

  /// Returns the path as a string, which on Windows is UTF-8.
  const std::string& string() const { return text_; }
  /// Returns whether the name ends in `extension`, such as ".onnx" or ".csv.gz". Case is ignored.
  DODIFF_API bool has_extension(std::string_view extension) const;

 private:
  std::string text_;
};

/// Escapes text from a file so that it is safe to print on one line of a terminal. Control characters and invalid UTF-8
/// bytes become escapes such as `\x1b`.
DODIFF_API std::string printable(std::string_view text);

/// Options for save().
struct SaveOptions {
  /// A variable with more elements than this is stored in a safetensors file next to the JSON file.
  std::int64_t max_inline_elements = 1024;
};

/// Writes a graph as JSON, with the current values of its parameters and state (see docs/reference/file-format.md). If
/// the name ends in ".onnx" (case is ignored), it writes an ONNX model instead. Several threads and processes may save
/// and load the same file at once.
DODIFF_API void save(const Graph& graph, const FilePath& path, const SaveOptions& options = {});
/// Reads a graph file, an ONNX model or a frozen TensorFlow graph. Register any custom ops that it uses first.
DODIFF_API Graph load(const FilePath& path);

/// Returns the graph as the text of a graph file, with all values stored inline.
DODIFF_API std::string to_json(const Graph& graph);
/// Reads a graph from the text that to_json() returns.
DODIFF_API Graph from_json(std::string_view text);

/// A set of tensors, by name.
using NamedTensors = std::map<std::string, Tensor, std::less<>>;

/// Reads all tensors of a safetensors file. Every element type is supported.
DODIFF_API NamedTensors load_safetensors(const FilePath& path);
/// Memory-maps a safetensors file, so that its pages are loaded on demand and shared between processes. No program may
/// write to the file or truncate it while the tensors exist. Writing to the tensors never changes the file.
DODIFF_API NamedTensors map_safetensors(const FilePath& path);
/// Writes the tensors to a safetensors file.
DODIFF_API void save_safetensors(const NamedTensors& tensors, const FilePath& path);

/// Reads a NumPy npy file of version 1 to 3, in either byte order, and in C or Fortran order.
DODIFF_API Tensor load_npy(const FilePath& path);
/// Writes a NumPy npy file. The format does not support bfloat16.
DODIFF_API void save_npy(const Tensor& tensor, const FilePath& path);

/// Reads an IDX file (the format of MNIST), plain or gzipped.
DODIFF_API Tensor load_idx(const FilePath& path);

}  // namespace dodiff
