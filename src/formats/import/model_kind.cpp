#include "formats/import/model_kind.hpp"

#include <algorithm>
#include <optional>

#include "formats/file/descriptor.hpp"
#include "formats/file/file.hpp"

namespace dodiff {
namespace {

// A protocol buffer's tags and lengths soon include a control character.
bool is_text(std::string_view contents) {
  return std::ranges::all_of(contents.substr(0, 4096), [](unsigned char byte) {
    return byte >= ' ' || byte == '\t' || byte == '\n' || byte == '\r';
  });
}

// Its first field is the schema's version, 1. ONNX's is the IR version, which has been 3 or more since it has opsets.
bool is_saved_model(std::string_view contents) { return contents.starts_with("\x08\x01\x12"); }

std::optional<ModelKind> evident_kind(std::string_view contents) {
  if (contents.starts_with('\x08')) return is_saved_model(contents) ? ModelKind::tensorflow : ModelKind::onnx;
  if (contents.starts_with('\x0a') && format_of(contents).empty() && !is_text(contents)) return ModelKind::tensorflow;
  return std::nullopt;
}

std::string_view name_of(ModelKind kind) {
  return kind == ModelKind::onnx ? "an ONNX model" : "a frozen TensorFlow graph";
}

}  // namespace

ModelKind model_kind(std::string_view path, std::string_view contents) {
  if (const std::optional<ModelKind> kind = evident_kind(contents)) return *kind;
  if (format_of(contents) == "JSON" && contents.find("\"dodiff\"") != std::string_view::npos) {
    return ModelKind::graph_file;
  }
  const FilePath name(path);
  if (name.has_extension(".onnx")) return ModelKind::onnx;
  return name.has_extension(".pb") || name.has_extension(".pbtxt") ? ModelKind::tensorflow : ModelKind::graph_file;
}

bool is_onnx_file(std::string_view path, const Descriptor& file) {
  const std::string head = file.head(4096);
  return format_of(head).empty() && model_kind(path, head) == ModelKind::onnx;
}

void require_model_kind(ModelKind kind, std::string_view contents) {
  const std::string_view wanted = name_of(kind);
  if (is_saved_model(contents)) fail("it is not {}; it is a SavedModel, which must be frozen first", wanted);
  const std::optional<ModelKind> evident = evident_kind(contents);
  if (evident == kind) return;
  if (evident) fail("it is not {}; it starts as {} does", wanted, name_of(*evident));
  if (!format_of(contents).empty()) reject_format(contents, wanted);
  if (is_text(contents)) fail("it is not {}; it is text, and only the binary form is read", wanted);
  // Fields may come in any order, but neither format has one whose tag is longer than two bytes or is a group's.
  const auto encoding = static_cast<unsigned char>(contents.front()) & 7U;
  if (encoding != 0 && encoding != 2) reject_format(contents, wanted);
}

}  // namespace dodiff
