#include "ops/control/saved_rows.hpp"

#include <algorithm>

#include "base/dim_expression.hpp"
#include "graph/named_sizes.hpp"

namespace dodiff::ops {
namespace {

// Whether a name, or a quotient of names, is a factor in one of the table's sizes. A quotient is assumed to be.
bool is_part_of(Dim atom, const Shape& table) {
  return atom_of(atom).kind != DimAtom::Kind::name || std::ranges::any_of(table.dims(), [&](Dim dim) {
           const auto has_atom = [&](const DimTerm& term) { return std::ranges::count(term.atoms, atom) > 0; };
           return !dim.is_unknown() && std::ranges::any_of(terms_of(dim), has_atom);
         });
}

// A rough number of elements, for comparing a value with a table. A size that is not static counts as large if the
// table has it too.
double rough_count(const Shape& shape, const Shape& table) {
  constexpr double kTableSize = 1 << 20;
  constexpr double kOtherSize = 64;
  const auto rough_size = [&](Dim dim) {
    if (dim.is_static()) return static_cast<double>(dim.size());
    if (dim.is_unknown() || std::ranges::count(table.dims(), dim) > 0) return kTableSize;
    double size = 0;
    for (const DimTerm& term : terms_of(dim)) {
      auto part = static_cast<double>(term.coefficient);
      for (const Dim atom : term.atoms) part *= is_part_of(atom, table) ? kTableSize : kOtherSize;
      size += part;
    }
    return std::max(size, 1.0);
  };
  double count = 1;
  for (const Dim dim : shape.dims()) count *= rough_size(dim);
  return count;
}

// What follows from one table.
struct TableUses {
  Shape shape;
  // The table, and what is computed from it and is not much smaller.
  Ids versions{};
  // What is computed from those and could be saved.
  SavedRows saved{};
};

TableUses uses_of(const SubgraphData& gradient, Id table, const Mask& is_late) {
  constexpr double kLeastShrinking = 4;
  const GraphData& graph = *gradient.graph;
  TableUses uses{.shape = graph.type(table).shape, .versions = {table}};
  const double most = rough_count(uses.shape, uses.shape) / kLeastShrinking;
  Mask is_version(graph.variables.size());
  is_version[table] = true;
  for (const Id id : gradient.order) {
    const NodeData& node = graph.nodes[id];
    if (std::ranges::none_of(node.inputs, [&](Id input) -> bool { return is_version[input]; })) continue;
    if (node.is(builtin::shape_of)) {
      if (is_spelled_out(graph.type(node.inputs[0]).shape)) uses.saved.sizes.push_back(node.first_output);
      continue;
    }
    for (const Id output : node.outputs()) {
      const Shape& shape = graph.type(output).shape;
      is_version[output] = is_late[output] || !is_spelled_out(shape) || rough_count(shape, uses.shape) > most;
      (is_version[output] ? uses.versions : uses.saved.values).push_back(output);
    }
  }
  return uses;
}

// The variables that the outputs need, without going behind those that are given.
Mask needed_variables(const SubgraphData& gradient, const Mask& is_given) {
  Mask needed(is_given.size());
  for (const Id output : gradient.outputs) needed[output] = true;
  for (const Id id : std::views::reverse(gradient.order)) {
    const NodeData& node = gradient.graph->nodes[id];
    if (std::ranges::none_of(node.outputs(), [&](Id output) { return needed[output] && !is_given[output]; })) continue;
    for (const Id input : node.inputs) needed[input] = true;
  }
  return needed;
}

Ids only_marked(const Ids& variables, const Mask& marks) { return chosen(variables, marks_of(marks, variables)); }

bool is_spared(const GraphData& graph, const TableUses& table, const Mask& needed) {
  double saved = 0;
  for (const Id value : only_marked(table.saved.values, needed))
    saved += rough_count(graph.type(value).shape, table.shape);
  return only_marked(table.versions, needed).empty() && 2 * saved <= rough_count(table.shape, table.shape);
}

}  // namespace

bool may_be_table(const Shape& shape) {
  constexpr double kFewestElements = 256;
  return is_spelled_out(shape) && rough_count(shape, shape) >= kFewestElements;
}

SavedRows find_saved_rows(const SubgraphData& gradient, const Ids& tables, const Mask& cotangents, Mask is_saved) {
  const GraphData& graph = *gradient.graph;
  is_saved.resize(graph.variables.size());
  const Mask is_late = reached_from(gradient, cotangents, Flow::anything);
  std::vector<TableUses> spared;
  for (const Id table : tables) {
    if (may_be_table(graph.type(table).shape)) spared.push_back(uses_of(gradient, table, is_late));
  }
  // A table that is needed after all has its rows looked up again, which may need another.
  while (!spared.empty()) {
    SavedRows all;
    for (const TableUses& table : spared) {
      all.values = chained(std::move(all.values), table.saved.values);
      all.sizes = chained(std::move(all.sizes), table.saved.sizes);
    }
    Mask is_given = is_saved;
    for (const Id variable : chained(all.values, all.sizes)) is_given[variable] = true;
    const Mask needed = needed_variables(gradient, is_given);
    if (std::erase_if(spared, [&](const TableUses& table) { return !is_spared(graph, table, needed); }) > 0) continue;
    for (Ids* variables : {&all.values, &all.sizes}) {
      *variables = only_marked(*variables, needed);
      std::ranges::sort(*variables);
      variables->erase(std::ranges::unique(*variables).begin(), variables->end());
    }
    return all;
  }
  return {};
}

Variables sizes_in_place_of(const GraphData& graph, const Ids& sizes, const DiffContext& op) {
  Variables results;
  results.reserve(sizes.size());
  for (const Id variable : sizes) {
    const Shape& shape = graph.type(graph.producer(variable)->inputs.front()).shape;
    results.push_back(sizes_variable(Access::data(op.graph()).innermost(), shape.dims(), op.inputs()));
  }
  return results;
}

bool is_nested(const BuildContext& op) { return Access::data(op.graph()).innermost().parent != nullptr; }

}  // namespace dodiff::ops
