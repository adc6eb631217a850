#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>

#include "compiler/passes/rewriter.hpp"
#include "ops/control/loops.hpp"

// What the passes on loops share. Every shape around a loop is static or symbolic, but those inside it need not be.
namespace dodiff::compiler {

bool uses_op(const SubgraphData& function, const BuiltinOp& op);
// Whether the node has plannable shapes and literal attributes, and holds no subgraph.
bool is_plain(const GraphData& graph, const NodeData& node);
// Whether the node is a product of at most that many multiply-adds, which a register program computes by itself.
bool is_unrolled_product(const GraphData& graph, const NodeData& node, double most);
// Whether the node multiplies so few varying rows by an invariant matrix that one product for all steps is faster.
bool is_small_projection(const GraphData& graph, const NodeData& node, const ops::Mask& varies);
Dim length_of(const ops::Scan& loop);
// The typical length. It is 0 or 1 only if the length always is.
std::int64_t steps_of(const ops::Scan& loop);

// Copies parts of a subgraph to the innermost open graph.
class BodyCopy : public Replay {
 public:
  // An argument may be no variable, if nothing that is copied reads it.
  BodyCopy(const Subgraph& body, const Graph& graph, const Variables& arguments);

  // What stands for these variables, after copying the nodes that they need and for which nothing stands yet.
  Variables build(std::span<const Id> originals);
};

// Applies a rule to each scan that has steps. It returns what stands for the node's results, or nothing.
bool rewrite_scans(SubgraphData& function, const std::function<Variables(const ops::Scan&)>& rule);

// A scan's body, or a while loop's body or condition.
struct RepeatedBody {
  Graph graph;
  Subgraph subgraph;
  // What its last inputs read.
  Variables invariants;
  bool is_sure_to_run;

  // For each of its variables, whether it can differ between iterations.
  ops::Mask varying() const;
  // A copy that is made outside the loop, and knows the invariants alone.
  BodyCopy outside() const;
  // Another body, whose outputs `function` builds from a copy that knows every input.
  Closure rebuilt(const std::function<Variables(BodyCopy&)>& function) const;
};
RepeatedBody body_of(const ops::Scan& loop);
// Applies a rule to each body that may run more than once.
bool rewrite_bodies(SubgraphData& function, const std::function<std::optional<Closure>(const RepeatedBody&)>& rule);

}  // namespace dodiff::compiler
