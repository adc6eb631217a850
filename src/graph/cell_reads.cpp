#include "graph/cell_reads.hpp"

#include <algorithm>

#include "graph/cell.hpp"

namespace dodiff {

std::vector<std::unique_lock<std::mutex>> lock_cells(const GraphData& graph, std::span<const Id> variables) {
  std::vector<Cell*> cells;
  for (const Id variable : variables) cells.push_back(graph.variables[variable].cell.get());
  std::ranges::sort(cells);
  std::vector<std::unique_lock<std::mutex>> locks;
  locks.reserve(cells.size());
  for (Cell* cell : cells) cell->note_reader();
  lock_for_reading(cells);
  for (Cell* cell : cells) locks.emplace_back(cell->access, std::adopt_lock);
  return locks;
}

std::unordered_map<Id, Tensor> read_cells(const GraphData& graph) {
  Ids stored;
  for (Id variable = 0; variable < graph.variables.size(); ++variable) {
    if (graph.variables[variable].cell) stored.push_back(variable);
  }
  const auto locks = lock_cells(graph, stored);
  std::unordered_map<Id, Tensor> values;
  for (const Id variable : stored) values.emplace(variable, graph.variables[variable].cell->value);
  return values;
}

}  // namespace dodiff
