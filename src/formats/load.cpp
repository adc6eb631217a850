// Opening a model of any kind.
#include "dodiff/interchange.hpp"
#include "formats/file/descriptor.hpp"
#include "formats/file/file.hpp"
#include "formats/graph/graph_json.hpp"
#include "formats/import/model_kind.hpp"
#include "formats/onnx/importer.hpp"
#include "formats/tensorflow/importer.hpp"

namespace dodiff {
namespace {

using OpenFile = std::shared_ptr<const Descriptor>;

// If a save has replaced the file while `read` ran, and removed its weights, the new file is read.
template <class Read>
Graph read_newest(const FilePath& path, const Read& read) {
  return naming_file(path, [&] {
    while (true) {
      const OpenFile file = open_for_reading(path.string());
      try {
        return read(file);
      } catch (const Error&) {
        if (!file->size() || file->is_at(path.string())) throw;
      }
    }
  });
}

Graph read_onnx(const OpenFile& file, const FilePath& path, const ImportOptions& options) {
  OnnxOutline outline(file);
  return onnx::import_model(outline.bytes(), path.string(), options, &outline);
}

}  // namespace

Graph load_onnx(const FilePath& path, const ImportOptions& options) {
  return read_newest(path, [&](const OpenFile& file) { return read_onnx(file, path, options); });
}

Graph load_tensorflow(const FilePath& path, const ImportOptions& options) {
  return naming_file(path, [&] { return tensorflow::import_model(read_file(path.string()), options); });
}

Graph load(const FilePath& path, const ImportOptions& options) {
  return read_newest(path, [&](const OpenFile& file) {
    if (is_onnx_file(path.string(), *file)) return read_onnx(file, path, options);
    const std::string contents = file->read_rest();
    const ModelKind kind = model_kind(path.string(), contents);
    if (kind == ModelKind::onnx) return onnx::import_model(contents, path.string(), options);
    if (kind == ModelKind::tensorflow) return tensorflow::import_model(contents, options);
    return read_graph_file(contents, path.string(), options.map_weights);
  });
}

Graph load(const FilePath& path) { return load(path, {}); }

}  // namespace dodiff
