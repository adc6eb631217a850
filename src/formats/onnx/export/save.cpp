#include <algorithm>
#include <limits>
#include <optional>
#include <utility>

#include "base/error_parts.hpp"
#include "base/sizes.hpp"
#include "dodiff/interchange.hpp"
#include "formats/file/file.hpp"
#include "formats/graph/weights_files.hpp"
#include "formats/onnx/export/writer.hpp"
#include "formats/onnx/metadata.hpp"
#include "graph/cell_reads.hpp"
#include "graph/replay.hpp"
#include "platform/paths.hpp"

namespace dodiff {
namespace {

onnx_export::Draft draft_of(const Graph& graph) {
  const Variables outputs = graph.outputs();
  if (outputs.empty()) fail("the graph has no outputs");
  GraphData& source = Access::data(graph);
  onnx_export::Writer writer;
  Replay replay(source, Access::data(writer.graph()));

  const Variables needed = dependencies(outputs);
  // Inputs keep the order in which they were added.
  std::map<Id, Variable> leaves;
  for (const Variable& variable : needed) {
    if (variable.kind() != VariableKind::result) leaves.emplace(variable.id(), variable);
  }
  const std::unordered_map<Id, Tensor> stored = read_cells(source);
  for (const auto& [id, leaf] : leaves) {
    replay.bind(id, leaf.kind() == VariableKind::placeholder
                        ? writer.add_input(leaf.type())
                        : writer.add_stored(stored.contains(id) ? stored.at(id) : source.variables[id].facts.value,
                                            leaf.kind() != VariableKind::constant));
    writer.name(replay[id], leaf.name());
  }

  for (const Variable& variable : needed) {
    if (variable.kind() != VariableKind::result) continue;
    const Id node = Access::data(variable).node;
    try {
      if (!replay.is_bound(variable.id())) replay.copy_node(node);
      writer.name(replay[variable.id()], variable.name());
    } catch (const Error& error) {
      // The graph is valid, so a rule that fails has met something that it cannot say in ONNX.
      const ErrorKind kind = error.kind() == ErrorKind::out_of_memory ? error.kind() : ErrorKind::unsupported;
      throw Error(message("cannot write {} to ONNX: ", describe_node(source, source.nodes[node])),
                  with_kind(error, kind));
    }
  }
  return writer.finish(replay[ids_in(source, outputs)]);
}

onnx_export::EncodedModel encode_graph(const Graph& graph, const onnx_export::ExternalData& external = {}) {
  onnx_export::EncodedModel files = encode(draft_of(graph), external);
  files.model.tail() += onnx::metadata_fields(graph.metadata());
  // Protocol buffers have this limit.
  if (std::cmp_greater(files.model.size(), std::numeric_limits<std::int32_t>::max())) {
    fail(ErrorKind::unsupported, "it takes {} bytes, which exceeds the 2 GB that one ONNX file can hold{}",
         files.model.size(), external.location_for ? "" : "; save it to a regular file, which can have external data");
  }
  return files;
}

void save_with_data(const Graph& graph, const std::string& path, std::int64_t max_inline_bytes) {
  std::string name;
  const auto location_for = [&](const FileBytes& data) {
    return name = weights_name(path, data.parts(), WeightsKind::onnx_data);
  };
  const onnx_export::EncodedModel files = encode_graph(
      graph, {.max_inline_bytes = static_cast<std::size_t>(std::min<std::uint64_t>(max_inline_bytes, kMostMemory)),
              .location_for = location_for});
  StagedFile model(path);
  std::optional<StagedFile> data;
  if (!name.empty()) {
    data.emplace(platform::path_beside(path, name));
    data->copy_permissions(path);
    data->write(files.data.parts());
  }
  model.write(files.model.parts());
  commit_model(path, model, name, data ? &*data : nullptr);
}

}  // namespace

std::string to_onnx(const Graph& graph) {
  const FileBytes model = encode_graph(graph).model;
  std::string bytes;
  bytes.reserve(model.size());
  for (const std::string_view part : model.parts()) bytes += part;
  return bytes;
}

void check_onnx_export(const Graph& graph) { draft_of(graph); }

void save_onnx(const Graph& graph, const FilePath& path, const ExportOptions& options) {
  if (options.max_inline_bytes < 0) fail("save_onnx: max_inline_bytes cannot be {}", options.max_inline_bytes);
  naming_file(path, [&] {
    if (platform::is_special_file(path.string())) {
      write_file(path.string(), encode_graph(graph).model.parts());  // a pipe has nothing beside it
    } else {
      save_with_data(graph, platform::resolved_path(path.string()),
                     std::min(options.max_inline_bytes, ExportOptions().max_inline_bytes));
    }
  });
}

}  // namespace dodiff
