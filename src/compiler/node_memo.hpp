#pragma once

#include <array>
#include <cstdint>

#include "compiler/hash.hpp"
#include "graph/graph_data.hpp"

namespace dodiff::compiler {

// Remembers an answer that depends only on a node's op and on the facts of its operands. A large graph has few
// different nodes, and those that are alike share their facts. It serves one graph, whose facts must not change.
template <class Answer>
class NodeMemo {
 public:
  template <class Compute>
  Answer operator()(const GraphData& graph, const NodeData& node, const Compute& compute) {
    Key key{node.op};
    if (!node.attributes.empty() || node.inputs.size() >= key.size()) return compute();
    for (std::size_t i = 0; i < node.inputs.size(); ++i) key[i + 1] = &graph.variables[node.inputs[i]].facts;
    Hash hash;
    for (const void* part : key) hash.add(reinterpret_cast<std::uintptr_t>(part));
    Entry& entry = entries_[(hash.value() >> 24U) % entries_.size()];
    if (entry.key != key) entry = {.key = key, .answer = compute()};
    return entry.answer;
  }

 private:
  using Key = std::array<const void*, 4>;
  struct Entry {
    Key key{};
    Answer answer{};
  };

  std::array<Entry, 64> entries_{};
};

}  // namespace dodiff::compiler
