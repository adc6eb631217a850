#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "dodiff/op.hpp"
#include "formats/import/known_values.hpp"
#include "formats/onnx/export/draft.hpp"
#include "graph/graph_data.hpp"

namespace dodiff::onnx_export {

// Turns the variables of a graph of its own into ONNX values. Rules and decompositions add to that graph, and the
// result of an ONNX node enters it as a placeholder, so a rule may mix ONNX's ops with ours.
class Writer {
 public:
  const Graph& graph() const { return graph_; }
  KnownValues& known() { return known_; }

  // Writes whatever the variable needs that is not yet written.
  ValueId value_of(const Variable& variable);
  // Makes the variable's value go by that name.
  void name(const Variable& variable, const std::string& name);

  Variable add_input(const TensorType& type);
  Variable add_stored(const Tensor& tensor, bool is_weight);
  // An input that is undefined is left out.
  Variables add_node(std::string op, const Variables& inputs, Attributes attributes, const TensorTypes& results,
                     std::vector<DraftGraph> graphs = {});
  // Notes that the node draws from its attribute "stream". Throws if another has: ONNX's random ops take no key, so two
  // of them never agree.
  void claim_stream(const OpContext& op);
  // Sets the doc_string of the node that was added last.
  void annotate(std::string_view text) const { scope_.graph->nodes.back().doc_string = text; }
  // The subgraph for the attribute `name`. It may read whatever has been written around it.
  DraftGraph subgraph(std::string name, const TensorTypes& arguments, const GraphFunction& body);

  // Gives up the model, with these outputs.
  Draft finish(const Variables& outputs);

 private:
  struct Scope {
    DraftGraph* graph;
    // The variables that were given their values here.
    Ids bound;
  };

  ValueId new_value();
  void bind(Id variable, ValueId value);
  Variable stand_in(const TensorType& type, ValueId value);
  ValueId constant(const Tensor& tensor);
  bool bind_if_known(const Variable& variable);
  Variables lower(const NodeData& node);
  void write(const NodeData& node);

  Graph graph_ = anonymous_graph();
  KnownValues known_;
  Draft draft_;
  Scope scope_{.graph = &draft_.graph, .bound = {}};
  std::map<Id, ValueId> values_;
  std::map<std::string, ValueId> small_constants_;
  std::set<std::int64_t> streams_;
  bool inside_draw_ = false;
};

}  // namespace dodiff::onnx_export
