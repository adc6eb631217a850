// Which other files a model needs.
#include <array>
#include <filesystem>
#include <set>

#include "dodiff/interchange.hpp"
#include "formats/file/file.hpp"
#include "formats/file/paths.hpp"
#include "formats/graph/weights_files.hpp"
#include "formats/import/model_kind.hpp"
#include "formats/import/protobuf.hpp"
#include "formats/onnx/tensors.hpp"

namespace dodiff {
namespace {

enum class OnnxMessage : std::uint8_t { model, function, graph, node, attribute, sparse_tensor, tensor, external_data };

struct OnnxNesting {
  OnnxMessage outer;
  std::uint32_t field;
  OnnxMessage inner;
};

// Every tensor counts, also one that an import of a part of the model would pass over.
std::set<std::string> external_data_names(std::string_view contents) {
  using enum OnnxMessage;
  static constexpr auto kNestings = std::to_array<OnnxNesting>({
      {model, 7, graph},
      {model, 25, function},
      {function, 7, node},
      {function, 11, attribute},
      {graph, 1, node},
      {graph, 5, tensor},
      {graph, 15, sparse_tensor},
      {node, 5, attribute},
      {attribute, 5, tensor},
      {attribute, 6, graph},
      {attribute, 10, tensor},
      {attribute, 11, graph},
      {attribute, 22, sparse_tensor},
      {attribute, 23, sparse_tensor},
      {sparse_tensor, 1, tensor},
      {sparse_tensor, 2, tensor},
      {tensor, 13, external_data},
  });
  std::set<std::string> names;
  for (std::vector<std::pair<OnnxMessage, std::string_view>> pending{{model, contents}}; !pending.empty();) {
    const auto [kind, bytes] = pending.back();
    pending.pop_back();
    if (kind == external_data) {
      if (const auto [key, value] = onnx::read_entry(bytes); key == "location") names.insert(value);
      continue;
    }
    for (const Field& field : fields_of(bytes)) {
      for (const OnnxNesting& nesting : kNestings) {
        if (nesting.outer == kind && nesting.field == field.number())
          pending.emplace_back(nesting.inner, field.bytes());
      }
    }
  }
  return names;
}

std::set<std::string> weights_names(const std::string& path) {
  const std::string contents = read_file(path);
  const ModelKind kind = model_kind(path, contents);
  if (kind == ModelKind::tensorflow) return {};
  if (kind == ModelKind::onnx) {
    require_model_kind(kind, contents);
    return external_data_names(contents);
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
    std::error_code ignored;
    const std::string beside = path_beside(path, name);
    files.push_back(std::filesystem::exists(beside, ignored) ? beside : path_beside(resolved_path(path), name));
  }
  return files;
}

}  // namespace dodiff
