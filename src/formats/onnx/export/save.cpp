#include "base/error_parts.hpp"
#include "dodiff/interchange.hpp"
#include "formats/file/file.hpp"
#include "formats/onnx/export/writer.hpp"
#include "formats/onnx/metadata.hpp"
#include "graph/cell_reads.hpp"
#include "graph/replay.hpp"

namespace dodiff {
namespace {

std::string onnx_bytes(const Graph& graph) {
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
                        : writer.add_stored(stored.contains(id) ? stored.at(id) : leaf.value(),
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

}  // namespace

std::string to_onnx(const Graph& graph) { return onnx_bytes(graph) + onnx::metadata_fields(graph.metadata()); }

void save_onnx(const Graph& graph, const FilePath& path) {
  naming_file(path, [&] { write_file(path.string(), {to_onnx(graph)}); });
}

}  // namespace dodiff
