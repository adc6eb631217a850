#include "train/loss/row_flow.hpp"

#include <algorithm>

#include "base/dim_expression.hpp"
#include "graph/traversal.hpp"

namespace dodiff::train {
namespace {

bool reduces_first_axis(const GraphData& graph, const NodeData& node) {
  if (!node.is(builtin::sum) && !node.is(builtin::mean) && !node.is(builtin::max) && !node.is(builtin::min))
    return false;
  const Attribute& axes = node.context().attribute("axes");
  if (axes.kind() != AttributeKind::integers) return false;
  const Shape& shape = graph.type(node.inputs[0]).shape;
  const auto is_first = [&](std::int64_t axis) { return axis == 0 || (shape.has_rank() && axis == -shape.rank()); };
  return axes.as<Sizes>().empty() || std::ranges::any_of(axes.as<Sizes>(), is_first);
}

}  // namespace

RowFlow::RowFlow(const Variables& inputs, const Graph& graph)
    : graph_(Access::data(graph)), inputs_(ids_in(graph_, inputs)) {
  for (const Id input : inputs_) {
    uses_[input] = {.role = RowUse::Role::rows};
    const Shape& shape = graph_.type(input).shape;
    if (!shape.has_rank() || shape.rank() == 0 || shape[0].is_unknown()) continue;
    if (shape[0].is_static()) {
      fixed_rows_ = shape[0].size();
    } else if (std::ranges::count(row_names_, shape[0]) == 0) {
      row_names_.push_back(shape[0]);
    }
  }
  std::ranges::sort(inputs_);
}

const NodeData* RowFlow::producer(Id variable) const {
  return std::ranges::binary_search(inputs_, variable) ? nullptr : graph_.producer(variable);
}

Ids RowFlow::nodes_behind(Id variable) const {
  return nodes_needed(graph_, Ids{variable}, [&](Id other) { return producer(other) == nullptr; });
}

RowUse RowFlow::operator[](Id variable) {
  if (const auto found = uses_.find(variable); found != uses_.end()) return found->second;
  if (graph_.producer(variable) == nullptr) return of_leaf(variable);
  for (const Id id : nodes_needed(graph_, Ids{variable}, [&](Id other) { return uses_.contains(other); })) {
    for (const Id output : graph_.nodes[id].outputs()) uses_.emplace(output, of_result(graph_.nodes[id], output));
  }
  return uses_.at(variable);
}

bool RowFlow::counts_rows(Id variable) const {
  const std::optional<Dims>& contents = graph_.variables[variable].facts.contents;
  if (!contents || contents->size() != 1 || !involves_rows(contents->front())) return false;
  return std::ranges::all_of(terms_of(contents->front()), [&](const DimTerm& term) {
    const auto is_row_name = [&](Dim atom) {
      return involves_rows(atom) && atom_of(atom).kind != DimAtom::Kind::quotient;
    };
    return std::ranges::count_if(term.atoms, is_row_name) == 1;
  });
}

RowUse RowFlow::of_leaf(Id variable) const {
  return {.is_learned = graph_.variables[variable].cell && is_floating(graph_.type(variable).dtype)};
}

RowUse RowFlow::of_result(const NodeData& node, Id output) {
  using enum RowUse::Role;
  const Facts& facts = graph_.variables[output].facts;
  bool reads_rows = false;
  bool reads_summary = false;
  bool reads_sizes = false;
  bool reads_scaled_real = false;
  bool is_learned = false;
  for (const Id input : node.inputs) {
    const RowUse use = (*this)[input];
    const bool is_real = is_floating(graph_.type(input).dtype);
    reads_rows = reads_rows || use.role == rows;
    reads_summary = reads_summary || use.role == summary;
    reads_sizes = reads_sizes || (use.role == summary && use.scales && !is_real);
    reads_scaled_real = reads_scaled_real || (use.scales && is_real);
    is_learned = is_learned || (use.is_learned && is_floating(facts.type.dtype) && !node.is(builtin::stop_gradient));
  }
  const auto may_vary = [&](Dim size) { return size.is_unknown() || involves_rows(size); };
  if ((!reads_rows && !reads_summary) || (facts.contents && std::ranges::none_of(*facts.contents, may_vary))) {
    return {.is_learned = is_learned};
  }

  const Shape& shape = facts.type.shape;
  const auto row_axes =
      shape.has_rank() ? std::ranges::count_if(shape.dims(), [&](Dim size) { return involves_rows(size); }) : 0;
  const bool may_keep_rows =
      (reads_rows || reads_sizes) && !facts.contents && !reduces_first_axis(graph_, node) &&
      (!shape.has_rank() || std::ranges::any_of(shape.dims(), [&](Dim size) { return may_be_rows(size); }));
  if (row_axes > 0 || may_keep_rows) {
    return {.role = rows, .scales = reads_scaled_real || row_axes > 1, .is_learned = is_learned};
  }
  const bool keeps_scale = !reads_rows || node.is(builtin::mean) || node.is(builtin::max) || node.is(builtin::min);
  return {.role = summary,
          .scales = !keeps_scale || reads_scaled_real || (reads_sizes && !reads_rows),
          .is_learned = is_learned};
}

bool RowFlow::involves_rows(Dim size) const {
  if (size.is_static() || size.is_unknown()) return false;
  if (std::ranges::count(row_names_, size) > 0) return true;
  return std::ranges::any_of(terms_of(size), [&](const DimTerm& term) {
    return std::ranges::any_of(term.atoms, [&](Dim atom) {
      return std::ranges::count(row_names_, atom) > 0 ||
             std::ranges::any_of(atom_of(atom).operands, [&](Dim operand) { return involves_rows(operand); });
    });
  });
}

bool RowFlow::may_be_rows(Dim size) const {
  return size.is_unknown() || (has_fixed_batch() && size.is_static() && size.size() % fixed_rows_ == 0);
}

}  // namespace dodiff::train
