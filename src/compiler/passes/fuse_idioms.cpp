#include <algorithm>

#include "compiler/passes/passes.hpp"
#include "compiler/passes/rewriter.hpp"
#include "graph/traversal.hpp"
#include "transforms/idioms/idioms.hpp"

namespace dodiff::compiler {
namespace {

// Whether the fused op would leave every node of the spelling unread.
bool replaces_all(const GraphData& graph, const NodeData& last, const Idiom& idiom,
                  const std::vector<std::uint32_t>& reads) {
  Ids results = interior_of(graph, last, idiom);
  std::erase_if(results, [&](Id variable) { return graph.producer(variable) == nullptr; });
  return std::ranges::all_of(results, [&](Id variable) {
    std::int64_t inside = std::ranges::count(last.inputs, variable);
    for (const Id reader : results) inside += std::ranges::count(graph.producer(reader)->inputs, variable);
    return inside == reads[variable];
  });
}

}  // namespace

bool fuse_idioms(SubgraphData& function) {
  const std::vector<std::uint32_t> reads = count_reads(function);
  const auto idiom_at = [&reads, &graph = *function.graph](const NodeData& node) {
    std::optional<Idiom> idiom = match_idiom(graph, node);
    return idiom && replaces_all(graph, node, *idiom, reads) ? idiom : std::nullopt;
  };
  if (std::ranges::none_of(function.order,
                           [&](Id node) { return idiom_at(function.graph->nodes[node]).has_value(); })) {
    return false;
  }
  return rewrite(function, [&](Rewriter& rewriter, const NodeData& node, const Variables& /*operands*/) -> Variables {
    const std::optional<Idiom> idiom = idiom_at(node);
    return idiom ? Variables{idiom->build(rewriter[idiom->inputs])} : Variables();
  });
}

}  // namespace dodiff::compiler
