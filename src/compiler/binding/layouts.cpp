#include "compiler/binding/layouts.hpp"

#include <algorithm>
#include <ranges>

namespace dodiff::compiler {

Layouts::Layouts(const GraphData& graph, const Work& work, Ids first_alike)
    : graph_(graph),
      work_(work),
      first_alike_(std::move(first_alike)),
      layouts_(first_alike_.size()),
      versions_(first_alike_.size()) {}

bool Layouts::derive(const Derivation& derivation, Layout& layout) {
  const Layout* source = &dense_;
  if (derivation.source == kNoId) {
    dense_.offset = 0;
    set_row_major(derivation.input->facts.type.shape, dense_.strides);
  } else {
    source = &layouts_[first_alike_[derivation.source]];
  }
  if (derivation.node == nullptr) {
    layout.offset = source->offset;
    set_row_major(derivation.input->facts.type.shape, layout.strides);
    return is_row_major(derivation.input->facts.type.shape, source->strides);
  }
  const NodeData& node = *derivation.node;
  operands_.clear();
  for (const Id operand : node.operands()) operands_.push_back(&graph_.variables[operand].facts);
  std::optional<Layout> found =
      node.op->view({{node.context(), operands_}, std::span(&graph_.type(node.first_output), 1), binder_}, *source);
  if (found) layout = std::move(*found);
  return found.has_value();
}

bool Layouts::refresh(View& view) {
  if (view.derivation == kNoId) {
    set_row_major(view.variable->facts.type.shape, view.layout.strides);
    return true;
  }
  pending_.clear();
  for (Id next = view.derivation; next != kNoId && versions_[first_alike_[next]] != version_;) {
    next = work_.derivations[pending_.emplace_back(first_alike_[next])].source;
  }
  for (const Id id : std::views::reverse(pending_)) {
    if (!derive(work_.derivations[id], layouts_[id])) return false;
    versions_[id] = version_;
  }
  view.layout = layouts_[first_alike_[view.derivation]];
  return true;
}

bool Layouts::refresh(Task& task) {
  if (!std::ranges::all_of(task.inputs, [&](View& input) { return refresh(input); })) return false;
  set_walks(work_, task);
  return true;
}

}  // namespace dodiff::compiler
