#include "compiler/passes/fuse_updates.hpp"

#include <algorithm>

#include "base/lasting.hpp"
#include "compiler/passes/rewriter.hpp"
#include "compiler/sizes/symbol_scope.hpp"
#include "compiler/tuning.hpp"
#include "graph/builder.hpp"
#include "graph/traversal.hpp"
#include "kernels/gemm/adam_product.hpp"

namespace dodiff::compiler {
namespace {

constexpr std::size_t kGradientInput = 3;

// adam_update, with the product's left operand in place of the gradient, and its right one as a last input.
const OpDef& adam_product_op() {
  static const OpDef& op = *lasting(OpDef{
      .name = "matmul+adam_update",
      .inputs = 7,
      .outputs = 3,
      .attributes = builtin::adam_update.record().attributes,
      .traits = builtin::adam_update.record().traits,
      .infer = [](const InferContext& node) { return TensorTypes(3, node.type(0)); },
      .kernel =
          [](const KernelContext& node) {
            const Sizes weights = node.sizes(0);
            return kernels::adam_product_kernel({weights[0], node.sizes(kGradientInput)[0], weights[1]},
                                                {.beta1 = node.attribute<double>("beta1"),
                                                 .beta2 = node.attribute<double>("beta2"),
                                                 .epsilon = node.attribute<double>("epsilon")});
          },
  });
  return op;
}

// The operands have to live until the updates at the end of the step, so they must be smaller than what is saved.
bool is_wide_gradient(const GraphData& graph, Id gradient) {
  const NodeData* const node = graph.producer(gradient);
  if (node == nullptr || !node->is(builtin::matmul) || graph.type(gradient).dtype != float32) return false;
  const TensorType& a = graph.type(node->inputs[0]);
  const TensorType& b = graph.type(node->inputs[1]);
  const std::uint64_t bytes = typical_bytes(graph.type(gradient));
  return a.shape.rank() == 2 && b.shape.rank() == 2 && node->context().attribute<bool>("transpose_a") &&
         !node->context().attribute<bool>("transpose_b") && bytes >= tuning::kCachedSharedBytes &&
         typical_bytes(a) + typical_bytes(b) <= bytes && a.shape[0] == b.shape[0];
}

}  // namespace

bool fuse_updates(SubgraphData& function) {
  const std::shared_ptr<const GraphData> graph = function.graph;
  const auto is_candidate = [&](const NodeData& node) {
    return node.is(builtin::adam_update) && is_wide_gradient(*graph, node.inputs[kGradientInput]);
  };
  if (std::ranges::none_of(function.order, [&](Id node) { return is_candidate(graph->nodes[node]); })) return false;
  const std::vector<std::uint32_t> reads = count_reads(function);
  return rewrite(function, [&](Rewriter& rewriter, const NodeData& node, const Variables& operands) -> Variables {
    if (!is_candidate(node) || reads[node.inputs[kGradientInput]] > 1) return {};
    const NodeData& product = *graph->producer(node.inputs[kGradientInput]);
    Variables inputs = operands;
    inputs[kGradientInput] = rewriter[product.inputs[0]];
    inputs.push_back(rewriter[product.inputs[1]]);
    return build_outputs(rewriter.target(), adam_product_op(), inputs, node.attributes);
  });
}

}  // namespace dodiff::compiler
