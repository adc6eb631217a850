#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <vector>

#include "dodiff/control_flow.hpp"
#include "kernels/control/control_flow.hpp"
#include "ops/control/subgraph_rules.hpp"

// Loops, as the rules and passes that make one from another see them. A body takes an int64 index, the carries, a
// scan's slices and the invariants. It gives the next carries, and then a scan's outputs.
namespace dodiff::ops {

// The parts of a `scan` node.
struct Scan {
  Graph graph;
  Subgraph body{};
  Variables carries{};
  Variables sequences{};
  Variables invariants{};
  // Empty if the sequences tell it.
  Integers length{};
  bool reverse = false;

  static Scan of(const BuildContext& op);
  // The same loop with the body that `function` builds, and the invariants that it captures.
  Scan with_body(const IndexedScanBody& function) const;

  Variables operands() const { return chained(chained(carries, sequences), invariants); }
  // The number of steps, as int64[1].
  Variable trips() const;
  // Adds the nodes of one step.
  ScanResult step(const Variables& current, const Variables& slices, const Variable& index) const;
  // Adds the node, unless it would have no result.
  ScanResult add() const;
  // Adds a loop over segments of that many steps (0: the square root of their number), so that a gradient keeps
  // only the carries between them.
  ScanResult add_in_segments(std::int64_t segment) const;
};

// Between a scan's results and one list of them.
inline Variables all_of(const ScanResult& result) { return chained(result.carries, result.outputs); }
inline ScanResult split_results(const Variables& results, std::size_t carries) {
  return {.carries = range_of(results, 0, carries), .outputs = rest_of(results, carries)};
}

// What a scan's kernel repeats. The body gives only what the layout has it write.
struct ScanStep {
  kernels::ScanLayout layout;
  Subgraph body;
  std::vector<Facts> arguments;
  TensorTypes results;
};
ScanStep scan_step(const KernelContext& op);

Gradients differentiate_scan(const DiffContext& op);

using LoopFunction = std::function<Variables(const Variables& carries, const Variable& index)>;

// The parts of a `while_loop` node.
struct While {
  Graph graph;
  Subgraph condition{};
  Subgraph body{};
  Variables carries{};
  Variables body_invariants{};
  Variables condition_invariants{};
  WhileOptions options{};

  static While of(const BuildContext& op);
  // The same loop with the subgraphs that these functions build, and the invariants that they capture.
  While with_functions(const LoopFunction& test, const LoopFunction& step) const;
  // Adds the node. Its results are the carries, and then the number of trips.
  Variables add() const;
};

// What is known, in every iteration, of the inputs of a loop's subgraph: the index, the node's first `carries` inputs,
// then `slices`, and then `invariants`.
std::vector<Facts> iteration_facts(const InferContext& op, std::size_t carries, const TensorTypes& slices,
                                   const std::vector<Facts>& invariants);
// Throws unless a body with these results keeps the types of the carries.
void require_steady_carries(const InferContext& op, std::size_t carries, const TensorTypes& results);

// Marks the carries to which something flows, in any number of iterations, from the marked operands.
Mask widened_operands(const Subgraph& body, std::size_t carries, Mask operands, Flow flow);
// Marks the carries from which something flows, in any number of iterations, to the marked results.
Mask widened_results(const Subgraph& body, std::size_t carries, Mask results, Flow flow);

inline TensorType index_type() { return {.dtype = int64, .shape = {}}; }

}  // namespace dodiff::ops
