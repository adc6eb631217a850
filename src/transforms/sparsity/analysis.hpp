#pragma once

#include <span>
#include <vector>

#include "interpreter/interpreter.hpp"
#include "transforms/sparsity/known_values.hpp"
#include "transforms/sparsity/set_arrays.hpp"

// Follows, element by element, what the values of a function depend on.
namespace dodiff::sparsity {

// The sizes for which a tensor has sets. An axis whose size is not static has one set for all of its positions, and a
// tensor of unknown rank has one set in all.
Sizes extent_of(const TensorType& type);

// What each element of a tensor depends on.
struct Dependence {
  SetArray array{};
  Sizes extent{};
};

// What the functions of one analysis share.
struct Analysis {
  // The array for another extent, of a tensor whose type is declared differently.
  SetArray fitted(const Dependence& dependence, const Sizes& extent);

  SetArrays arrays;
  Interpreter interpreter{{.threads = 1}};
  // The ops whose decompositions are being followed, outermost first.
  std::vector<const OpDef*> expanding;
};

// One function under analysis.
class Frame {
 public:
  Frame(Analysis& shared, const SubgraphData& analysed, std::vector<LazyValue> inputs);

  // Returns what the function's outputs depend on.
  std::vector<Dependence> run(std::span<const Dependence> inputs);
  // Finds the arrays of the node's outputs from those of its operands.
  void run_node(Id id);

  Sizes extent(Id variable) const { return extent_of(graph.type(variable)); }
  Dependence dependence(Id variable) const { return {.array = arrays[variable], .extent = extent(variable)}; }
  // Adds to what a variable depends on.
  void add(Id variable, const Dependence& more);
  // Analyses a function that takes these variables of this one.
  std::vector<Dependence> call(const SubgraphData& callee, std::span<const Id> arguments);

  Analysis& analysis;
  const SubgraphData& function;
  GraphData& graph;
  KnownValues values;
  // By variable.
  std::vector<SetArray> arrays;
};

// Each of these adds to the arrays of the node's outputs.
// For an op without subgraphs, or one whose decomposition inlines them.
void follow_op(Frame& frame, const NodeData& node);
void follow_scan(Frame& frame, const NodeData& node);
void follow_while_loop(Frame& frame, const NodeData& node);

}  // namespace dodiff::sparsity
