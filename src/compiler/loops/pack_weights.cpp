#include <map>
#include <utility>

#include "base/lasting.hpp"
#include "compiler/loops/loops.hpp"
#include "compiler/passes/passes.hpp"
#include "compiler/passes/plan_ops.hpp"
#include "compiler/passes/shared_constants.hpp"
#include "compiler/tuning.hpp"
#include "graph/builder.hpp"
#include "kernels/gemm/matmul.hpp"
#include "ops/support/axis_maps.hpp"

namespace dodiff::compiler {
namespace {

// The weights cannot be split, so only the rows of the left operand and its leading axes can.
std::optional<AxisMap> map_packed_product(const AxisContext& op) {
  const int rank = op.shape(0).rank();
  if (op.input() == 1 || rank < 2) return std::nullopt;
  if (op.axis() < rank - 2) return op.broadcasting();
  if (op.axis() == rank - (op.attribute<bool>("transpose_a") ? 2 : 1)) return std::nullopt;
  return AxisMap{{op.axis(), AxisMap::kWhole}, {op.output_shape().rank() - 2}};
}

// The packed form belongs to an instruction set, so it exists only in plans.
const OpDef& pack_op() {
  static const OpDef& op = *lasting(OpDef{
      .name = "pack_weights",
      .attributes = {{"transpose_b", false}},
      .traits = Trait::strided | Trait::infallible,
      .infer = [](const InferContext& node) -> TensorTypes {
        const Sizes sizes = node.shape(0).sizes();
        const kernels::MatmulOperand b{sizes, row_major_strides(sizes), node.attribute<bool>("transpose_b")};
        return {{.dtype = node.dtype(0), .shape = {kernels::packed_right_size(node.dtype(0), b)}}};
      },
      .kernel =
          [](const KernelContext& node) {
            return kernels::pack_right_kernel(node.dtype(0),
                                              {node.sizes(0), node.strides(0), node.attribute<bool>("transpose_b")});
          },
  });
  return op;
}

// A product's right operand, and whether it is transposed.
using Weights = std::pair<Id, bool>;
Weights weights_of(const NodeData& node) { return {node.inputs[1], node.context().attribute<bool>("transpose_b")}; }

bool has_packable_weights(const GraphData& graph, const NodeData& node) {
  if (!node.is(builtin::matmul) || !is_plain(graph, node)) return false;
  if (is_unrolled_product(graph, node, tuning::kMostUnrolledProducts)) return false;
  const TensorType& type = graph.type(node.inputs[1]);
  return (type.dtype == float32 || type.dtype == float64) && type.shape.is_static() && type.shape.rank() == 2 &&
         type.shape.element_count() != 0;
}

Variable add_packing(GraphData& target, const Variable& weights, const NodeData& product) {
  return build_outputs(target, pack_op(), {weights}, {weights_of(product).second}).front();
}

Variables add_packed_product(Replay& copy, const NodeData& node, const Variable& packed) {
  const Attribute sizes = copy.source().type(node.inputs[1]).shape.sizes();
  return build_outputs(copy.target(), packed_matmul_op(), {copy[node.inputs[0]], packed},
                       ops::chained(node.attributes, {sizes}));
}

std::optional<Closure> pack_for(const RepeatedBody& loop) {
  const SubgraphData& body = Access::data(loop.subgraph);
  const GraphData& graph = *body.graph;
  const ops::Mask varies = loop.varying();
  const auto has_invariant_weights = [&](const NodeData& node) {
    return has_packable_weights(graph, node) && !varies[node.inputs[1]] && graph.producer(node.inputs[1]) == nullptr;
  };
  std::map<Weights, Variable> packed;
  BodyCopy outside = loop.outside();
  for (const Id id : body.order) {
    const NodeData& node = graph.nodes[id];
    if (!has_invariant_weights(node) || packed.contains(weights_of(node))) continue;
    packed[weights_of(node)] = add_packing(outside.target(), outside[node.inputs[1]], node);
  }
  if (packed.empty()) return std::nullopt;
  return loop.rebuilt([&](BodyCopy& copy) {
    for (const Id id : body.order) {
      const NodeData& node = graph.nodes[id];
      if (has_invariant_weights(node)) {
        copy.bind_outputs(node, add_packed_product(copy, node, packed.at(weights_of(node))));
      } else {
        copy.copy_node(id);
      }
    }
    return copy[body.outputs];
  });
}

// A product packs transposed weights on each call. Constant ones are packed once, for all plans.
bool is_packed_in_advance(const GraphData& graph, const Weights& weights) {
  const Tensor& value = graph.variables[weights.first].facts.value;
  return weights.second && value.defined() && value.byte_count() <= tuning::kMostPrepackedBytes;
}

}  // namespace

const OpDef& packed_matmul_op() {
  static const OpDef& op = *lasting(OpDef{
      .name = "packed_matmul",
      .inputs = 2,
      .attributes = {{"transpose_a", false}, {"transpose_b", false}, {"sizes", AttributeKind::integers}},
      .traits = builtin::matmul.record().traits,
      .infer =
          [](const InferContext& node) {
            Attributes attributes = node.attributes();
            attributes.erase("sizes");
            return infer_op(builtin::matmul.name(),
                            {node.type(0), {.dtype = node.dtype(1), .shape = node.attribute<Sizes>("sizes")}},
                            attributes);
          },
      .map_axis = map_packed_product,
      .multiply_adds = ops::product_multiply_adds,
      .kernel =
          [](const KernelContext& node) {
            return kernels::packed_matmul_kernel(
                node.dtype(0), {node.sizes(0), node.strides(0), node.attribute<bool>("transpose_a")},
                {node.attribute<Sizes>("sizes"), {}, node.attribute<bool>("transpose_b")});
          },
  });
  return op;
}

bool pack_weights(SubgraphData& function) { return rewrite_bodies(function, pack_for); }

bool pack_shared_weights(SubgraphData& function) {
  const std::shared_ptr<const GraphData> graph = function.graph;
  std::map<Weights, int> uses;
  for (const Id id : function.order) {
    const NodeData& node = graph->nodes[id];
    if (has_packable_weights(*graph, node) && byte_count(graph->type(node.inputs[1])) >= tuning::kUnpackedBytes)
      ++uses[weights_of(node)];
  }
  std::size_t total = 0;
  for (const auto& [weights, count] : uses) {
    if (is_packed_in_advance(*graph, weights)) total += byte_count(graph->type(weights.first));
  }
  const auto is_prepacked = [&](const Weights& weights) {
    return total <= tuning::kMostPrepackedTotal && is_packed_in_advance(*graph, weights);
  };
  std::erase_if(uses, [&](const std::pair<const Weights, int>& use) {
    return use.second < tuning::kFewestUsesToPack && !is_prepacked(use.first);
  });
  std::map<Weights, Variable> packed;
  return !uses.empty() &&
         rewrite(function, [&](Rewriter& rewriter, const NodeData& node, const Variables& operands) -> Variables {
           if (!node.is(builtin::matmul) || !uses.contains(weights_of(node))) return {};
           Variable& weights = packed[weights_of(node)];
           if (!weights.defined()) {
             weights = add_packing(rewriter.target(), operands[1], node);
             if (is_prepacked(weights_of(node))) weights = as_shared_constant(rewriter.target(), weights);
           }
           return add_packed_product(rewriter, node, weights);
         });
}

}  // namespace dodiff::compiler
