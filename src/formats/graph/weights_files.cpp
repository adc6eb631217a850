#include "formats/graph/weights_files.hpp"

#include <algorithm>

#include "formats/file/descriptor.hpp"
#include "formats/file/file.hpp"
#include "formats/file/json.hpp"
#include "formats/file/paths.hpp"
#include "formats/graph/graph_json.hpp"

namespace dodiff {
namespace {

constexpr std::string_view kHexDigits = "0123456789abcdef";
constexpr std::size_t kHashDigits = 16;
constexpr std::string_view kWeightsEnding = ".safetensors";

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

// As much of a file as shows which weights it names, which is nothing unless it is a graph file.
std::string text_that_names_weights(const std::string& path) {
  if (!is_regular_file(path)) return {};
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

}  // namespace

std::string weights_name(const std::string& json, const NamedTensors& tensors) {
  const std::hash<std::string_view> hash_of;
  std::string summary;
  for (const auto& [name, tensor] : tensors)
    summary += message("{} {} {};", name, tensor.type(), hash_of(bytes_of(tensor)));
  const std::uint64_t hash = hash_of(summary);
  std::string name(file_name(json));
  if (FilePath(name).has_extension(".json")) name.resize(name.rfind('.'));
  name += '.';
  for (std::size_t digit = 0; digit < kHashDigits; ++digit) name += kHexDigits[(hash >> (4 * digit)) & 15U];
  return name.append(kWeightsEnding);
}

bool is_weights_name(std::string_view name) {
  if (!name.ends_with(kWeightsEnding) || name != file_name(name) || name.find('\0') != std::string_view::npos)
    return false;
  name.remove_suffix(kWeightsEnding.size());
  const std::size_t dot = name.find_last_not_of(kHexDigits);
  return dot != std::string_view::npos && name[dot] == '.' && name.size() - dot == kHashDigits + 1;
}

std::string weights_named_by(const std::string& path) {
  try {
    return weights_in(text_that_names_weights(path));
  } catch (const Error&) {
    return {};
  }
}

std::vector<std::string> unshared_weights(std::vector<std::string> names, const std::string& json) {
  if (names.empty()) return names;
  const std::string own = resolved_path(json);
  for (const std::string& other : names_in_folder(path_beside(json, "."))) {
    // Temporary files are no models yet, and a saver that commits one brings its weights with it.
    if (other.starts_with(".dodiff-") || other.ends_with(kWeightsEnding)) continue;
    const std::string path = path_beside(json, other);
    try {
      const std::string text = text_that_names_weights(path);
      if (text.empty() || resolved_path(path) == own) continue;
      const std::string used = weights_in(text);
      // A file that no longer parses may yet be repaired.
      std::erase_if(names, [&](const std::string& name) {
        return name == used || text.find(json_string(name)) != std::string::npos;
      });
    } catch (const Error&) {
      // A JSON file that cannot be read might name any of them.
      if (FilePath(other).has_extension(".json") && is_regular_file(path)) return {};
    }
  }
  return names;
}

}  // namespace dodiff
