#include <map>
#include <utility>

#include "compiler/loops.hpp"
#include "compiler/passes.hpp"
#include "graph/builder.hpp"
#include "kernels/matmul.hpp"

namespace dodiff::compiler {
namespace {

// The packed form belongs to an instruction set, so these two ops exist only in plans.
const OpDef& pack_op() {
  static const OpDef op{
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
  };
  return op;
}

// Its attributes are matmul's, and then the sizes of the weights.
const OpDef& packed_matmul_op() {
  static const OpDef op{
      .name = "packed_matmul",
      .inputs = 2,
      .attributes = {{"transpose_a", false}, {"transpose_b", false}, {"sizes", AttributeKind::integers}},
      .traits = op_named("matmul").traits,
      .infer =
          [](const InferContext& node) {
            Attributes attributes = node.attributes();
            attributes.erase("sizes");
            return infer_op("matmul", {node.type(0), {.dtype = node.dtype(1), .shape = node.attribute<Sizes>("sizes")}},
                            attributes);
          },
      .kernel =
          [](const KernelContext& node) {
            return kernels::packed_matmul_kernel(
                node.dtype(0), {node.sizes(0), node.strides(0), node.attribute<bool>("transpose_a")},
                {node.attribute<Sizes>("sizes"), {}, node.attribute<bool>("transpose_b")});
          },
  };
  return op;
}

bool has_packable_weights(const GraphData& graph, const NodeData& node, const ops::Mask& varies) {
  if (!node.is("matmul") || !is_plain(graph, node)) return false;
  const Id weights = node.inputs[1];
  const TensorType& type = graph.type(weights);
  return !varies[weights] && graph.producer(weights) == nullptr && (type.dtype == float32 || type.dtype == float64) &&
         type.shape.rank() == 2 && type.shape.element_count() != 0;
}

std::optional<Closure> pack_for(const RepeatedBody& loop) {
  const SubgraphData& body = Access::data(loop.subgraph);
  const GraphData& graph = *body.graph;
  const ops::Mask varies = loop.varying();
  const auto weights_of = [](const NodeData& node) {
    return std::pair(node.inputs[1], node.context().attribute<bool>("transpose_b"));
  };
  std::map<std::pair<Id, bool>, Variable> packed;
  BodyCopy outside = loop.outside();
  for (const Id id : body.order) {
    const NodeData& node = graph.nodes[id];
    if (!has_packable_weights(graph, node, varies) || packed.contains(weights_of(node))) continue;
    const auto [weights, transposed] = weights_of(node);
    packed[weights_of(node)] = build_outputs(outside.target(), pack_op(), {outside[weights]}, {transposed}).front();
  }
  if (packed.empty()) return std::nullopt;
  return loop.rebuilt([&](BodyCopy& copy) {
    for (const Id id : body.order) {
      const NodeData& node = graph.nodes[id];
      if (has_packable_weights(graph, node, varies)) {
        const Variables operands{copy[node.inputs[0]], packed.at(weights_of(node))};
        const Attribute sizes = graph.type(node.inputs[1]).shape.sizes();
        copy.bind_outputs(
            node, build_outputs(copy.target(), packed_matmul_op(), operands, ops::chained(node.attributes, {sizes})));
      } else {
        copy.copy_node(id);
      }
    }
    return copy[body.outputs];
  });
}

}  // namespace

bool pack_weights(SubgraphData& function) { return rewrite_bodies(function, pack_for); }

}  // namespace dodiff::compiler
