#pragma once

#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <unordered_set>

#include "graph/replay.hpp"

namespace dodiff {

// Copies variables of one graph into another, with their names and the leaves that they need.
class Copier {
 public:
  // With `floating_type`, every floating variable's copy has that type.
  Copier(GraphData& source, GraphData& target, std::optional<DType> floating_type = {});

  // Makes `copy` stand for `original`, so that nothing behind it is copied.
  void bind(Id original, const Variable& copy) { replay_.bind(original, copy); }
  bool is_bound(Id original) const { return replay_.is_bound(original); }
  // Makes a new placeholder of the same name stand for it.
  Variable cut_at(Id original);

  // Copies these variables, and what they are computed from.
  Variables copy(std::span<const Id> originals);

 private:
  DType converted_type(DType dtype) const;
  Tensor converted(const Tensor& value) const;
  Attribute converted(const Attribute& attribute);
  Subgraph converted(const Subgraph& subgraph);
  void copy_leaf(Id original);
  // The copies of its operands. Only a batch norm reads accumulators as they are.
  Variables operands_of(const NodeData& node);
  std::string free_name(std::string name) const;
  void find_plain_numbers(const Ids& leaves, const Ids& nodes, std::span<const Id> outputs);
  void copy_in_float32(Id id, std::vector<Attribute> attributes);

  Replay replay_;
  std::optional<DType> floating_type_;
  std::unordered_map<Id, Tensor> stored_;  // the source's parameters and state, at one moment
  std::unordered_map<const SubgraphData*, Subgraph> subgraphs_;
  // Scalar constants that only elementwise ops read, and that a half `floating_type` would round. They stay float32.
  std::unordered_set<Id> plain_numbers_;
  // Running statistics and the state of optimisers, which stay float32 too.
  std::unordered_set<Id> accumulators_;
};

}  // namespace dodiff
