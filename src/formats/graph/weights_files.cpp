#include "formats/graph/weights_files.hpp"

#include <algorithm>
#include <cstring>

#include "formats/file/descriptor.hpp"
#include "formats/file/file.hpp"
#include "formats/file/json.hpp"
#include "formats/graph/graph_json.hpp"
#include "formats/import/model_kind.hpp"
#include "formats/import/onnx_outline.hpp"
#include "platform/paths.hpp"

namespace dodiff {
namespace {

constexpr std::string_view kHexDigits = "0123456789abcdef";
constexpr std::size_t kHashDigits = 16;
constexpr std::string_view kWeightsEnding = ".safetensors";
constexpr std::string_view kOnnxDataEnding = ".onnx_data";

// A copy of a graph file may have any name, and a folder may hold large JSON files of other kinds.
bool starts_as_graph_file(std::string_view head) {
  const auto take = [&](std::string_view token) {
    head.remove_prefix(std::min(head.find_first_not_of(" \t\r\n"), head.size()));
    const bool is_there = head.starts_with(token);
    if (is_there) head.remove_prefix(token.size());
    return is_there;
  };
  take("\ufeff");
  return take("{") &&
         std::ranges::any_of(graph_file_keys(), [&](const std::string& key) { return take(json_string(key)); });
}

// Returns enough of a graph file to show which weights it names. For any other file it returns an empty string.
std::string text_that_names_weights(const std::string& path) {
  if (!platform::is_regular_file(path)) return {};
  const std::shared_ptr<const Descriptor> file = open_for_reading(path);
  std::string head(4096, '\0');
  head.resize(file->read(head.data(), head.size()));
  if (!starts_as_graph_file(head)) return {};
  return weights_in_head(head).empty() ? head + file->read_rest() : head;
}

std::string weights_in(const std::string& text) {
  std::string name = weights_in_head(text);
  if (!name.empty() || text.find(kWeightsEnding) == std::string::npos) return name;
  try {
    return Json::parse(text).at("weights").text();
  } catch (const JsonError&) {
    return {};
  }
}

// Whether a name has the form that weights_name gives. No other file is ever removed.
bool is_weights_name(std::string_view name) {
  if (!name.ends_with(kWeightsEnding) && !name.ends_with(kOnnxDataEnding)) return false;
  if (name != platform::file_name(name) || name.find('\0') != std::string_view::npos) return false;
  name = name.substr(0, name.rfind('.'));
  const std::size_t dot = name.find_last_not_of(kHexDigits);
  return dot != std::string_view::npos && name[dot] == '.' && name.size() - dot == kHashDigits + 1;
}

std::optional<OnnxOutline> outline_if_onnx(const std::string& path) {
  if (!platform::is_regular_file(path)) return std::nullopt;
  const std::shared_ptr<const Descriptor> file = open_for_reading(path);
  return is_onnx_file(path, *file) ? std::optional(OnnxOutline(file)) : std::nullopt;
}

// Removes from `names` those that the file at `path` uses. A file that no longer parses may yet be repaired, so any
// mention counts.
void erase_used_by(const std::string& path, std::vector<std::string>& names) {
  const auto is_onnx_data = [](const std::string& name) { return name.ends_with(kOnnxDataEnding); };
  try {
    const std::string text = text_that_names_weights(path);
    const std::string used = weights_in(text);
    const std::optional<OnnxOutline> outline =
        std::ranges::any_of(names, is_onnx_data) ? outline_if_onnx(path) : std::nullopt;
    std::erase_if(names, [&](const std::string& name) {
      return name == used || text.find(json_string(name)) != std::string::npos ||
             (outline && outline->bytes().find(name) != std::string::npos);
    });
  } catch (const Error&) {
    // A model that cannot be read might name any of them.
    if (!platform::is_regular_file(path)) return;
    if (FilePath(path).has_extension(".json")) names.clear();
    if (FilePath(path).has_extension(".onnx")) std::erase_if(names, is_onnx_data);
  }
}

// Those of `names` that no model in the folder of `model` names, other than `model` itself.
std::vector<std::string> unshared_weights(std::vector<std::string> names, const std::string& model) {
  if (names.empty()) return names;
  const std::string own = platform::resolved_path(model);
  for (const std::string& other : platform::names_in_folder(platform::path_beside(model, "."))) {
    // Temporary files are not models yet, and a saver that commits one brings its weights with it.
    if (other.starts_with(platform::kTemporaryPrefix) || other.ends_with(kWeightsEnding) ||
        other.ends_with(kOnnxDataEnding))
      continue;
    const std::string path = platform::path_beside(model, other);
    if (platform::resolved_path(path) != own) erase_used_by(path, names);
  }
  return names;
}

// Continues a hash. std::hash differs between platforms, and has only 32 bits on some.
std::uint64_t hashed(std::uint64_t hash, std::string_view bytes) {
  constexpr std::uint64_t kOdd = 0x9e3779b97f4a7c15U;
  // The shifts carry high bits down, or changes to two sign bits could cancel.
  for (std::size_t at = 0; at <= bytes.size(); at += sizeof hash) {
    std::uint64_t word = 0;
    if (bytes.size() - at >= sizeof word) {
      std::memcpy(&word, bytes.data() + at, sizeof word);
    } else {
      word = little_endian(bytes.substr(at));
    }
    word = (word ^ (word >> 32U)) * kOdd;
    hash = (hash ^ (hash >> 29U) ^ word ^ (word >> 32U)) * kOdd;
  }
  return (hash ^ (hash >> 29U)) + bytes.size();
}

}  // namespace

std::string weights_name(const std::string& model, const std::vector<std::string_view>& contents, WeightsKind kind) {
  std::uint64_t hash = 0;
  for (const std::string_view part : contents) hash = hashed(hash, part);
  std::string name(platform::file_name(model));
  if (FilePath(name).has_extension(kind == WeightsKind::onnx_data ? ".onnx" : ".json")) name.resize(name.rfind('.'));
  name += '.';
  for (std::size_t digit = 0; digit < kHashDigits; ++digit) name += kHexDigits[(hash >> (4 * digit)) & 15U];
  return name.append(kind == WeightsKind::onnx_data ? kOnnxDataEnding : kWeightsEnding);
}

std::string weights_named_by(const std::string& path) try {
  const std::optional<OnnxOutline> outline = outline_if_onnx(path);
  if (!outline) return weights_in(text_that_names_weights(path));
  const std::set<std::string> names = outline->external_files();
  return names.size() == 1 ? *names.begin() : "";
} catch (const Error&) {
  return {};
}

// Nothing allocates after the first renaming, so a save that throws has changed no model.
void commit_model(const std::string& model, StagedFile& text, const std::string& name, StagedFile* weights) {
  const FolderLock lock(model);
  const std::string earlier = weights_named_by(model);
  const std::string earlier_path = platform::path_beside(model, earlier);
  const std::string new_path = platform::path_beside(model, name);

  std::vector<std::string> unused = lock.noted_names();
  unused.push_back(earlier);
  std::erase_if(unused, [](const std::string& each) { return !is_weights_name(each); });
  unused = unshared_weights(unused, model);
  for (const std::string& leftover : unused) {
    if (leftover != earlier) platform::remove_file(platform::path_beside(model, leftover));
  }
  const bool removes_earlier = earlier != name && std::ranges::count(unused, earlier) > 0;
  const bool adds_weights = weights != nullptr && !platform::is_regular_file(new_path);
  lock.note({removes_earlier ? earlier : "", adds_weights ? name : ""});

  try {
    if (weights != nullptr) {
      weights->copy_permissions(earlier_path);
      weights->commit();
    }
    text.commit();
  } catch (...) {
    if (adds_weights) platform::remove_file(new_path);
    lock.clear();
    throw;
  }
  if (removes_earlier) platform::remove_file(earlier_path);
  lock.clear();
}

}  // namespace dodiff
