// A graph file and its weights on the disk. The weights' name holds a hash of their contents, so new weights never
// take the place of those that the earlier JSON names, and renaming the JSON alone commits a save.
#include <unistd.h>

#include <algorithm>
#include <limits>
#include <optional>

#include "dodiff/interchange.hpp"
#include "formats/file/file.hpp"
#include "formats/file/paths.hpp"
#include "formats/file/staging.hpp"
#include "formats/graph/graph_json.hpp"
#include "formats/graph/weights_files.hpp"
#include "formats/tensors/safetensors.hpp"

namespace dodiff {
namespace {

constexpr SaveOptions kAllInline{.max_inline_elements = std::numeric_limits<std::int64_t>::max()};

// Renames both files into place, and removes the weights that this leaves unused. `name` is that of the new weights,
// if there are any. Nothing allocates after the first renaming, so a save that throws has changed no model.
void commit_graph_file(const std::string& json, StagedFile& text, const std::string& name, StagedFile* weights) {
  const FolderLock lock(json);
  const std::string earlier = weights_named_by(json);
  const std::string earlier_path = path_beside(json, earlier);
  const std::string new_path = path_beside(json, name);

  std::vector<std::string> unused = lock.noted_names();
  unused.push_back(earlier);
  std::erase_if(unused, [](const std::string& each) { return !is_weights_name(each); });
  unused = unshared_weights(unused, json);
  for (const std::string& leftover : unused) {
    if (leftover != earlier) ::unlink(path_beside(json, leftover).c_str());
  }
  const bool removes_earlier = earlier != name && std::ranges::count(unused, earlier) > 0;
  const bool adds_weights = weights != nullptr && !is_regular_file(new_path);
  lock.note({removes_earlier ? earlier : "", adds_weights ? name : ""});

  try {
    if (weights != nullptr) {
      weights->copy_permissions(earlier_path);
      weights->commit();
    }
    text.commit();
  } catch (...) {
    if (adds_weights) ::unlink(new_path.c_str());
    lock.clear();
    throw;
  }
  if (removes_earlier) ::unlink(earlier_path.c_str());
  lock.clear();
}

void save_with_weights(const Graph& graph, const std::string& json, const SaveOptions& options) {
  StagedFile text(json);
  std::optional<StagedFile> weights;
  std::string name;
  const std::string contents = write_graph(graph, options, [&](const NamedTensors& tensors) {
    name = weights_name(json, tensors);
    weights.emplace(path_beside(json, name));
    weights->copy_permissions(json);
    const SafetensorsBytes bytes(tensors);
    weights->write(bytes.parts());
    return name;
  });
  text.write({contents});
  commit_graph_file(json, text, name, weights ? &*weights : nullptr);
}

NamedTensors weights_beside(const std::string& path, const std::string& name, bool map) {
  if (name != file_name(name)) fail("\"{}\" must name a file beside this one, with no folder", name);
  // Of a linked graph file, the weights may be beside the link or beside what it leads to.
  const std::string beside = path_beside(path, name);
  return read_safetensors(is_regular_file(beside) ? beside : path_beside(resolved_path(path), name),
                          map ? InputFile::Mapping::read_only : InputFile::Mapping::none);
}

}  // namespace

void save(const Graph& graph, const FilePath& path, const SaveOptions& options) {
  if (path.has_extension(".onnx")) {
    save_onnx(graph, path);
    return;
  }
  naming_file(path, [&] {
    if (is_special_file(path.string())) {
      write_file(path.string(), {to_json(graph)});  // a pipe has nothing beside it
    } else {
      save_with_weights(graph, resolved_path(path.string()), options);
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
