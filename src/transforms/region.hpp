#pragma once

#include <cstddef>
#include <list>
#include <optional>
#include <vector>

#include "graph/id_table.hpp"
#include "graph/place.hpp"

namespace dodiff {

// Where the next variable of `graph`'s innermost open graph will be.
Place next_place(GraphData& graph);

// Throws unless a node that is added to `graph` now can read each of the variables.
void require_readable(GraphData& graph, const Variables& variables);

struct RegionOptions {
  // Follows only what a derivative flows through: the floating operands of ops that are not `not_differentiable`.
  bool derivatives_only = false;
  // Looks only at the nodes added from this place on, and never behind a source.
  std::optional<Place> since{};
};

// The nodes that lie between sources and results, found in time proportional to the results' own ancestry. It sees
// through captures, into the enclosing graphs. Each variable that depends on a source has a slot, numbered from 0.
class Region {
 public:
  Region(const Variables& results, const Variables& sources, const RegionOptions& options);

  // Each after those that it reads.
  const std::vector<Place>& nodes() const { return nodes_; }
  std::size_t slot_count() const { return slot_count_; }
  std::optional<std::size_t> slot(Place variable) const;
  std::optional<std::size_t> slot(const Variable& variable) const;
  // Whether a path may be followed through the variable without missing a source or leaving the region's bounds.
  bool may_pass(Place variable) const;

 private:
  // What it knows of one of the open graphs.
  struct Marks {
    const GraphData* graph;
    IdTable slots{};  // by variable
    IdTable seen{};   // the nodes that the search has entered
  };

  Marks& marks_of(const GraphData* graph);
  void add_slot(Place variable);
  bool is_source(Place variable) const;
  void search(const Variables& results, Place floor);
  std::span<const Id> followed_inputs(const NodeData& node) const;
  void add_if_dependent(Place node);

  bool derivatives_only_;
  std::optional<Place> since_;
  std::size_t source_count_ = 0;
  Id slot_count_ = 0;
  std::list<Marks> marks_;
  std::vector<Place> nodes_;
};

}  // namespace dodiff
