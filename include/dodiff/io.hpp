#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "dodiff/graph.hpp"

// Graphs and tensors in files. Every save is atomic: one that fails or is killed leaves the earlier file whole.
// What is loaded is a copy, which later changes to the file do not reach. Every error names the file.
namespace dodiff {

/// The name of a file: a string, or a std::filesystem::path.
class FilePath {
 public:
  FilePath(const char* path) : text_(path) {}
  FilePath(std::string path) : text_(std::move(path)) {}
  FilePath(std::string_view path) : text_(path) {}
  template <class Path>
    requires std::same_as<typename Path::string_type, std::string>
  FilePath(const Path& path) : text_(path.native()) {}

  const std::string& string() const { return text_; }
  /// Whether the name ends in `extension`, such as ".onnx" or ".csv.gz", in any case.
  bool has_extension(std::string_view extension) const;

 private:
  std::string text_;
};

/// Returns text from a file in a form that is safe to print on one line of a terminal. Control characters and bytes
/// that are not UTF-8 become escapes such as \x1b.
std::string printable(std::string_view text);

struct SaveOptions {
  /// A variable with more elements than this goes to a safetensors file beside the JSON.
  std::int64_t max_inline_elements = 1024;
};

/// Writes a graph, with the present values of its parameters and state, as JSON (see docs/file-format.md).
/// A name that ends in ".onnx", in any case, gives an ONNX model instead. Threads and processes may save and load one
/// file at the same time.
void save(const Graph& graph, const FilePath& path, const SaveOptions& options = {});
/// Reads a graph file, an ONNX model or a frozen TensorFlow graph. Users' ops must be registered first.
Graph load(const FilePath& path);

/// The text of a graph file that holds every value itself.
std::string to_json(const Graph& graph);
/// The inverse of to_json.
Graph from_json(std::string_view text);

using NamedTensors = std::map<std::string, Tensor, std::less<>>;

/// Tensors of any element type, by name.
NamedTensors load_safetensors(const FilePath& path);
/// Maps the file instead of reading it, so that pages are fetched on use and shared between processes. No program may
/// write into the file or truncate it while its tensors live. Writing to them never changes the file.
NamedTensors map_safetensors(const FilePath& path);
void save_safetensors(const NamedTensors& tensors, const FilePath& path);

/// NumPy's format, versions 1 to 3, in either byte order and either axis order. It has no bfloat16.
Tensor load_npy(const FilePath& path);
void save_npy(const Tensor& tensor, const FilePath& path);

/// The format of MNIST, plain or gzipped.
Tensor load_idx(const FilePath& path);

}  // namespace dodiff
