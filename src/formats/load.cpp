// Opening a model of any kind.
#include "dodiff/interchange.hpp"
#include "formats/file.hpp"
#include "formats/graph_json.hpp"
#include "formats/import/model_kind.hpp"
#include "formats/onnx/importer.hpp"
#include "formats/tensorflow/importer.hpp"

namespace dodiff {

Graph load_onnx(const FilePath& path, const ImportOptions& options) {
  return naming_file(path, [&] { return onnx::import_model(read_file(path.string()), path.string(), options); });
}

Graph load_tensorflow(const FilePath& path, const ImportOptions& options) {
  return naming_file(path, [&] { return tensorflow::import_model(read_file(path.string()), options); });
}

Graph load(const FilePath& path, const ImportOptions& options) {
  return naming_file(path, [&] {
    const std::string contents = read_file(path.string());
    const ModelKind kind = model_kind(path.string(), contents);
    if (kind == ModelKind::graph_file) return read_graph_file(contents, path.string());
    if (kind == ModelKind::onnx) return onnx::import_model(contents, path.string(), options);
    return tensorflow::import_model(contents, options);
  });
}

Graph load(const FilePath& path) { return load(path, {}); }

}  // namespace dodiff
