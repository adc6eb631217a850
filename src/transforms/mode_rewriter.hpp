#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "dodiff/compile.hpp"
#include "graph/replay.hpp"

namespace dodiff {

// Whether a node is one of the ops of ops/nn/layers.hpp, or holds one in a subgraph at any depth.
class LayerFinder {
 public:
  bool operator()(const NodeData& node);

 private:
  std::unordered_map<const SubgraphData*, bool> known_;
};

// Copies the nodes of a graph that depend on the mode, into the same graph, with their mode decided. On the way it
// collects the next running statistics of the batch norms, also from inside branches, loops and blocks.
class ModeRewriter {
 public:
  enum class Goal : std::uint8_t {
    inference,  // no layer is left, so nothing can change the mode later
    training,   // every layer that is not frozen
    step,       // dropout, and the batch norms whose scale or bias is updated
    unchanged,  // only the statistics are wanted
  };
  struct Settings {
    Goal goal = Goal::unchanged;
    // Variables that the function is given, and those that it updates already.
    std::unordered_set<Id> given{};
    std::unordered_set<Id> updated{};
    // Parameters that an optimiser was told to leave alone.
    std::unordered_set<Id> frozen{};
    // The random streams that earlier copies in training mode have taken.
    std::unordered_set<std::int64_t> taken_streams{};
  };

  ModeRewriter(GraphData& graph, Settings settings);

  // Rewrites one node, after those that it reads. With `learns`, its batch norms update their running statistics.
  void visit(Id node, bool learns);
  Variables operator[](std::span<const Id> variables) { return replay_[variables]; }

  Updates statistics() const;
  // The running means of the batch norms that are differentiated in training mode, but were not visited themselves.
  Ids missing_statistics() const;
  // Keeps later visits from updating the statistics that have been collected so far once more.
  void close_statistics();

 private:
  // What a node's batch norms contribute to.
  struct Role {
    bool learns;
    bool is_forward;
  };

  void visit(Replay& replay, Id id, Role role);
  Variables inline_body(const Subgraph& subgraph, const Variables& arguments, Role role);
  Variables rewrite_dropout(Replay& replay, Id id, const Variables& inputs);
  Variables rewrite_batch_norm(Replay& replay, Id id, const Variables& inputs, Role role);
  Variables rewrite_mode(Replay& replay, Id id, const Variables& inputs, Role role);
  Variables rewrite_control_flow(Replay& replay, Id id, const Variables& inputs, Role role);
  static Variables copy_in_mode(Replay& replay, Id id, const Variables& inputs, bool training);

  // The variable of the outermost graph that `variable` merely passes on, or kNoId.
  Id source_of(const Variable& variable) const;
  void note_source(const Variable& variable, const Variable& passed);
  // The state that `variable` passes on, if this rewriter is to update it; else kNoId.
  Id statistic_of(const Variable& variable) const;
  Variable latest(Id statistic) const;
  // `stored` holds a batch norm's scale, bias, mean and variance.
  bool trains(const NodeData& node, std::span<const Variable> stored) const;

  GraphData& graph_;
  Settings settings_;
  Replay replay_;
  LayerFinder has_layers_;
  // The handle keeps a subgraph's address from being used again.
  std::map<std::pair<const GraphData*, Id>, std::pair<Variable, Id>> sources_;
  std::map<Id, Variable> latest_;
  std::set<Id> collected_;
  std::set<Id> differentiated_;
  std::unordered_map<std::int64_t, std::int64_t> new_streams_;
};

}  // namespace dodiff
