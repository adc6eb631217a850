// A graph file and its weights on the disk. The weights' name holds a hash of their contents, so new weights never
// take the place of those that the earlier JSON names, and renaming the JSON alone commits a save.
#include <algorithm>
#include <filesystem>
#include <limits>

#include "dodiff/interchange.hpp"
#include "formats/file.hpp"
#include "formats/graph_json.hpp"
#include "formats/json.hpp"
#include "formats/paths.hpp"
#include "formats/safetensors.hpp"

namespace dodiff {
namespace {

namespace fs = std::filesystem;

constexpr SaveOptions kAllInline{.max_inline_elements = std::numeric_limits<std::int64_t>::max()};
constexpr std::string_view kDigits = "0123456789abcdef";
constexpr std::size_t kHashDigits = 16;
constexpr std::string_view kEnding = ".safetensors";

std::string weights_prefix(const fs::path& json) {
  return (json.extension() == ".json" ? json.stem() : json.filename()).string() + '.';
}

std::string weights_name(const fs::path& json, const NamedTensors& tensors) {
  const std::hash<std::string_view> hash_of;
  std::string summary;
  for (const auto& [name, tensor] : tensors)
    summary += message("{} {} {};", name, tensor.type(), hash_of(bytes_of(tensor)));
  const std::uint64_t hash = hash_of(summary);
  std::string name = weights_prefix(json);
  for (std::size_t digit = 0; digit < kHashDigits; ++digit) name += kDigits[(hash >> (4 * digit)) & 15U];
  return name.append(kEnding);
}

// The weights that an earlier save to this path made, and that the file there still names.
std::string earlier_weights(const fs::path& json) {
  std::string text;
  try {
    text = read_file(json);
  } catch (const Error&) {
    return {};
  }
  const std::string prefix = weights_prefix(json);
  for (std::size_t end = text.find(kEnding); end != std::string::npos; end = text.find(kEnding, end + 1)) {
    if (end < kHashDigits) continue;
    const std::string hash = text.substr(end - kHashDigits, kHashDigits);
    std::string name = message("{}{}{}", prefix, hash, kEnding);
    if (hash.find_first_not_of(kDigits) == std::string::npos && text.find(json_string(name)) != std::string::npos)
      return name;
  }
  return {};
}

// The paths are made beforehand, so that neither undoing a save nor finishing it needs memory.
void save_with_weights(const Graph& graph, const fs::path& json, const SaveOptions& options) {
  const fs::path earlier = path_beside(json.native(), earlier_weights(json));
  fs::path weights;
  bool is_new = false;
  std::error_code ignored;
  try {
    const std::string text = write_graph(graph, options, [&](const NamedTensors& tensors) {
      std::string name = weights_name(json, tensors);
      weights = fs::path(path_beside(json.native(), name));
      is_new = !fs::exists(weights, ignored);
      save_safetensors(tensors, weights);
      const fs::file_status status = fs::status(earlier, ignored);
      if (fs::is_regular_file(status)) fs::permissions(weights, status.permissions(), ignored);
      return name;
    });
    write_file(json, {text});
  } catch (...) {
    if (is_new) fs::remove(weights, ignored);
    throw;
  }
  if (earlier.has_filename() && earlier != weights) fs::remove(earlier, ignored);
}

}  // namespace

void save(const Graph& graph, const FilePath& path, const SaveOptions& options) {
  if (path.string().ends_with(".onnx")) {
    save_onnx(graph, path);
    return;
  }
  naming_file(path, [&] {
    std::error_code ignored;
    const fs::file_status status = fs::status(path.string(), ignored);
    if (fs::exists(status) && !fs::is_regular_file(status)) {
      write_file(path.string(), {to_json(graph)});  // a pipe has nothing beside it
    } else {
      save_with_weights(graph, resolved_path(path.string()), options);
    }
  });
}

Graph read_graph_file(std::string_view text, const std::string& path) {
  return read_graph(text, [&](const std::string& name) {
    if (fs::path(name).has_parent_path()) fail("\"{}\" must name a file beside this one, with no folder", name);
    // Of a linked graph file, the weights may be beside the link or beside what it leads to.
    const std::string beside = path_beside(path, name);
    std::error_code ignored;
    return load_safetensors_read_only(fs::exists(beside, ignored) ? beside : path_beside(resolved_path(path), name));
  });
}

std::string to_json(const Graph& graph) { return write_graph(graph, kAllInline, {}); }

Graph from_json(std::string_view text) {
  return read_graph(text, [](const std::string& name) -> NamedTensors {
    fail("from_json cannot tell where \"{}\" is; use load", name);
  });
}

}  // namespace dodiff
