#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "compiler/unroll/arrays.hpp"
#include "graph/graph_data.hpp"
#include "ops/control/nested.hpp"

namespace dodiff::compiler {

// Whether the op is one of the gathers or scatters that a program turns into loads and stores.
bool is_gather(const NodeData& node);
using ops::is_scatter;
// Whether it is a scan, a while loop or a branch.
bool is_control(const NodeData& node);

// Turns lowered subgraphs into the instructions of one program. It throws CannotUnroll where it meets a large tensor
// that is not merely indexed, or an op that it cannot run.
class Unroller {
 public:
  explicit Unroller(codegen::Builder& code);

  TypedBuilder& typed() { return typed_; }
  ArrayBuilder& arrays() { return arrays_; }

  // Gives the outermost scan a length that is known only when the program runs. It is at least 1.
  void set_open_length(codegen::Value length) { open_length_ = length; }

  // Adds the subgraph, and returns its results.
  std::vector<Array> run(const SubgraphData& function, std::vector<Array> arguments);
  // The same, but each result is written to its target as soon as it is known.
  void run_into(const SubgraphData& function, std::vector<Array> arguments, std::span<const Array> targets);

 private:
  // One node, with the arrays of its inputs.
  struct Site {
    const GraphData& graph;
    const NodeData& node;
    std::vector<Array*> inputs;
    // For each input, whether no later node reads it.
    std::vector<bool> is_last;
    // The memory in which a result is wanted, by variable.
    const std::unordered_multimap<Id, const Array*>& targets;

    const TensorType& output_type(std::size_t output = 0) const { return graph.type(node.first_output + output); }
  };
  class Body;

  std::vector<Array> add_node(Site& site);
  // The array of an input, for a node that may change or keep it. `group` has the inputs that it keeps at once.
  static Array handed_over(const Site& site, std::size_t input, std::span<Array* const> group);
  // Memory for one of the node's results.
  Array room_for(const Site& site, std::size_t output);
  std::string describe() const;

  // nodes.cpp
  Array add_view(Site& site);
  Array add_elementwise(Site& site);
  Array call_loop(Site& site, const Loop& loop, const std::vector<Sizes>& positions);
  Registers apply_rule(Site& site, std::span<const Registers> inputs);
  std::vector<Array> call_kernel(Site& site);

  // indexing.cpp
  struct Picks;
  Picks picks_of(Site& site, const Sizes& strides);
  Array add_gather(Site& site);
  Array add_scatter(Site& site);

  // control.cpp
  class Carries;
  std::vector<Array> invariants(Site& site, const SubgraphData& body, std::size_t first, std::size_t count);
  std::vector<Array> add_scan(Site& site);
  std::vector<Array> add_while(Site& site);
  std::vector<Array> add_cond(Site& site);

  codegen::Builder& code_;
  TypedBuilder typed_;
  ArrayBuilder arrays_;
  codegen::Value open_length_ = codegen::kNone;
  std::vector<const Site*> open_;  // the node that is being added, after those that hold it
};

}  // namespace dodiff::compiler
