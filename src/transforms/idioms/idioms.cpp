#include "transforms/idioms/idioms.hpp"

#include <algorithm>

#include "transforms/idioms/term.hpp"

namespace dodiff {

std::optional<Idiom> match_idiom(const GraphData& graph, const NodeData& node) {
  const idioms::Term term(graph, node.first_output);
  if (!is_floating(term.type().dtype)) return std::nullopt;
  for (const auto match :
       {idioms::match_attention, idioms::match_layer_norm, idioms::match_rms_norm, idioms::match_rotary_embedding,
        idioms::match_gelu, idioms::match_silu, idioms::match_softmax}) {
    if (std::optional<Idiom> idiom = match(term)) return idiom;
  }
  return std::nullopt;
}

Ids interior_of(const GraphData& graph, const NodeData& node, const Idiom& idiom) {
  Ids interior;
  const auto add_inputs_of = [&](const NodeData* reader) {
    if (reader == nullptr) return;
    for (const Id input : reader->inputs) {
      if (std::ranges::count(idiom.inputs, input) + std::ranges::count(interior, input) == 0) interior.push_back(input);
    }
  };
  add_inputs_of(&node);
  for (std::size_t next = 0; next < interior.size();) add_inputs_of(graph.producer(interior[next++]));
  return interior;
}

}  // namespace dodiff
