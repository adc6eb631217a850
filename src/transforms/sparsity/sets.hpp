#pragma once

#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "dodiff/sparsity_rule.hpp"
#include "transforms/sparsity/interned.hpp"

namespace dodiff::sparsity {

using Set = Dependencies;

// Immutable sets of numbers below 2^31. A set is a binary trie whose leaves are bit masks of 64 numbers. Sets share
// their common parts, so a union costs only as much as its operands differ, and equal sets have equal handles.
class Sets {
 public:
  Set single(std::int64_t number);
  Set unite(Set a, Set b);
  // It overwrites the list.
  Set unite(std::span<Set> sets);

  std::int64_t size(Set set) const { return node(set).size; }
  // Appends the numbers in increasing order.
  void list(Set set, std::vector<std::int32_t>& numbers) const;
  // The lower and the upper part of a set. Both are empty if the set is one leaf.
  std::pair<Set, Set> halves(Set set) const;

 private:
  struct Node {
    // A leaf's mask, or a branch's two halves.
    std::uint64_t contents;
    // The middle of the node's range, in units of 32 numbers. Its lowest set bit is half of the range's width, so it is
    // odd for a leaf.
    std::uint32_t middle;
    std::uint32_t size;
    bool operator==(const Node&) const = default;
  };
  struct Union {
    Set a;
    Set b;
    Set result;
  };

  const Node& node(Set set) const { return nodes_[static_cast<std::uint32_t>(set)]; }
  Set leaf(std::uint32_t middle, std::uint64_t mask);
  Set branch(std::uint32_t middle, Set lower, Set upper);
  Set unite_branches(Set a, Set b);

  Interned<Node> nodes_;
  std::vector<Union> recent_unions_;
};

}  // namespace dodiff::sparsity
