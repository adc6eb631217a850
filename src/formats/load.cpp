// Opening a model of any kind.
#include "dodiff/interchange.hpp"
#include "formats/file/descriptor.hpp"
#include "formats/file/file.hpp"
#include "formats/graph/graph_json.hpp"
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
    while (true) {
      const std::shared_ptr<const Descriptor> file = open_for_reading(path.string());
      const std::string contents = file->read_rest();
      const ModelKind kind = model_kind(path.string(), contents);
      if (kind == ModelKind::onnx) return onnx::import_model(contents, path.string(), options);
      if (kind == ModelKind::tensorflow) return tensorflow::import_model(contents, options);
      try {
        return read_graph_file(contents, path.string(), options.map_weights);
      } catch (const Error&) {
        // If a save has replaced the file meanwhile, and removed its weights, the new file is read.
        if (!file->size() || file->is_at(path.string())) throw;
      }
    }
  });
}

Graph load(const FilePath& path) { return load(path, {}); }

}  // namespace dodiff
