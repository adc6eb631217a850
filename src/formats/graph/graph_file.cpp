// A graph file and its weights on the disk.
#include <limits>
#include <optional>

#include "dodiff/interchange.hpp"
#include "formats/file/file.hpp"
#include "formats/file/staging.hpp"
#include "formats/graph/graph_json.hpp"
#include "formats/graph/weights_files.hpp"
#include "formats/tensors/safetensors.hpp"
#include "platform/paths.hpp"

namespace dodiff {
namespace {

constexpr SaveOptions kAllInline{.max_inline_elements = std::numeric_limits<std::int64_t>::max()};

void save_with_weights(const Graph& graph, const std::string& json, const SaveOptions& options) {
  StagedFile text(json);
  std::optional<StagedFile> weights;
  std::string name;
  const std::string contents = write_graph(graph, options, [&](const NamedTensors& tensors) {
    const SafetensorsBytes bytes(tensors);
    name = weights_name(json, bytes.parts(), WeightsKind::safetensors);
    weights.emplace(platform::path_beside(json, name));
    weights->copy_permissions(json);
    weights->write(bytes.parts());
    return name;
  });
  text.write({contents});
  commit_model(json, text, name, weights ? &*weights : nullptr);
}

NamedTensors weights_beside(const std::string& path, const std::string& name, bool map) {
  if (name != platform::file_name(name)) fail("\"{}\" must name a file beside this one, with no folder", name);
  // Of a linked graph file, the weights may be beside the link or beside what it leads to.
  const std::string beside = platform::path_beside(path, name);
  return read_safetensors(
      platform::is_regular_file(beside) ? beside : platform::path_beside(platform::resolved_path(path), name),
      map ? InputFile::Mapping::read_only : InputFile::Mapping::none);
}

}  // namespace

void save(const Graph& graph, const FilePath& path, const SaveOptions& options) {
  if (path.has_extension(".onnx")) {
    save_onnx(graph, path);
    return;
  }
  naming_file(path, [&] {
    if (platform::is_special_file(path.string())) {
      write_file(path.string(), {to_json(graph)});  // a pipe has nothing beside it
    } else {
      save_with_weights(graph, platform::resolved_path(path.string()), options);
    }
  });
}

Graph read_graph_file(std::string_view text, const std::string& path, bool map_weights) {
  return read_graph(text, [&](const std::string& name) { return weights_beside(path, name, map_weights); });
}

std::string to_json(const Graph& graph) { return write_graph(graph, kAllInline, {}); }

Graph from_json(std::string_view text) {
  return read_graph(text, [](const std::string& name) -> NamedTensors {
    fail("from_json cannot tell where \"{}\" is; use load", name);
  });
}

}  // namespace dodiff
