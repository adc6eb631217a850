#include "base/sizes.hpp"
#include "compiler/passes/passes.hpp"
#include "compiler/passes/sum_trees.hpp"
#include "compiler/sizes/symbol_scope.hpp"
#include "compiler/tuning.hpp"
#include "dodiff/ops/matmul.hpp"
#include "dodiff/ops/shape.hpp"

// The gradient of weights that an unrolled loop uses at every step is a sum of thin products, each of which reads and
// writes all of it. One product of the joined operands does that once.
namespace dodiff::compiler {
namespace {

MatmulOptions options_of(const NodeData& node) {
  const OpContext op = node.context();
  return {.transpose_a = op.attribute<bool>("transpose_a"), .transpose_b = op.attribute<bool>("transpose_b")};
}

// Whether copying its operands is cheaper than adding its result.
bool is_thin_product(const GraphData& graph, Id variable) {
  const NodeData* node = graph.producer(variable);
  if (node == nullptr || !node->is(builtin::matmul)) return false;
  const TensorType& a = graph.type(node->inputs[0]);
  const TensorType& b = graph.type(node->inputs[1]);
  return a.shape.rank() == 2 && b.shape.rank() == 2 &&
         typical_bytes(a) + typical_bytes(b) < typical_bytes(graph.type(variable));
}

Variable one_product(Rewriter& rewriter, const Ids& terms) {
  const GraphData& graph = rewriter.source();
  const MatmulOptions first = options_of(*graph.producer(terms.front()));
  Variables lefts;
  Variables rights;
  std::uint64_t bytes = 0;
  for (const Id term : terms) {
    const NodeData& node = *graph.producer(term);
    const MatmulOptions options = options_of(node);
    bytes += typical_bytes(graph.type(node.inputs[0])) + typical_bytes(graph.type(node.inputs[1]));
    if (options.transpose_a != first.transpose_a || options.transpose_b != first.transpose_b ||
        bytes > tuning::kMostStackedBytes)
      return {};
    lefts.push_back(rewriter[node.inputs[0]]);
    rights.push_back(rewriter[node.inputs[1]]);
  }
  const Variable left = concatenate(lefts, first.transpose_a ? 0 : 1);
  return matmul(left, concatenate(rights, first.transpose_b ? 1 : 0), first);
}

}  // namespace

bool join_products(SubgraphData& function) {
  return join_terms(
      function, tuning::kFewestJoinedProducts,
      [graph = function.graph](Id term) { return is_thin_product(*graph, term); }, one_product);
}

}  // namespace dodiff::compiler
