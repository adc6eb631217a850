// Which other files a model needs.
#include <set>

#include "dodiff/interchange.hpp"
#include "formats/file/descriptor.hpp"
#include "formats/file/file.hpp"
#include "formats/graph/weights_files.hpp"
#include "formats/import/model_kind.hpp"
#include "formats/import/onnx_outline.hpp"
#include "platform/paths.hpp"

namespace dodiff {
namespace {

std::set<std::string> weights_names(const std::string& path) {
  const OnnxOutline outline(open_for_reading(path));
  const ModelKind kind = model_kind(path, outline.bytes());
  if (kind == ModelKind::tensorflow) return {};
  if (kind == ModelKind::onnx) {
    require_model_kind(kind, outline.bytes());
    return outline.external_files();
  }
  const std::string name = weights_named_by(path);
  return name.empty() ? std::set<std::string>{} : std::set{name};
}

}  // namespace

std::vector<std::string> weights_files(const FilePath& model) {
  const std::string& path = model.string();
  std::vector<std::string> files;
  for (const std::string& name : naming_file(model, [&] { return weights_names(path); })) {
    // A linked model's files may be beside the link, or beside what it leads to.
    const std::string beside = platform::path_beside(path, name);
    const bool is_there = platform::kind_of(beside) != platform::FileKind::missing;
    files.push_back(is_there ? beside : platform::path_beside(platform::resolved_path(path), name));
  }
  return files;
}

}  // namespace dodiff
