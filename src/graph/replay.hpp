#pragma once

#include <span>
#include <unordered_map>
#include <vector>

#include "graph/graph_data.hpp"
#include "graph/id_table.hpp"

namespace dodiff {

// Builds nodes of one graph again in another, or in the same one, inferring each anew if its inputs' facts have
// changed. Inlining, copying, substitution and every compiler pass are made of this.
class Replay {
 public:
  // With `keep_names`, a copy takes its original's name, inside the target's scope, where that is free.
  Replay(GraphData& source, GraphData& target, bool keep_names = false);

  GraphData& source() const { return source_; }
  GraphData& target() const { return target_; }

  void bind(Id original, const Variable& copy);
  // Lets what stands for `other` stand for `original` too.
  void bind_like(Id original, Id other);
  void bind(std::span<const Id> originals, const Variables& copies);
  void bind_outputs(const NodeData& node, const Variables& copies);
  bool is_bound(Id original) const { return copies_.contains(original); }

  // What stands for a variable. If nothing does: the variable itself where the target can read it, else a copy of a
  // constant. Throws for any other.
  Variable operator[](Id original);
  Variables operator[](std::span<const Id> originals);
  // The node's attributes, with what stands for those that come from variables.
  std::vector<Attribute> attributes(const NodeData& node);

  // Adds a copy of the node, and binds those of its outputs that are not yet bound.
  Variables copy_node(Id node);
  // The same, and faster for returning nothing.
  void replay_node(Id node);
  // The same, with other inputs or attributes.
  Variables copy_node(Id node, const Variables& inputs, std::vector<Attribute> attributes);

 private:
  // In `copies_`, for a handle that is not of the target.
  static constexpr Id kElsewhere = kNoId - 1;

  Id local_copy(Id original);
  Id try_sharing(const NodeData& node);
  void inherit_name(Id original, const Variable& copy) const;

  GraphData& source_;
  GraphData& target_;
  bool keep_names_;
  bool target_reads_source_ = false;
  IdTable copies_;
  std::unordered_map<Id, Variable> copies_elsewhere_;
  IdTable node_copies_;
};

}  // namespace dodiff
