#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "transforms/sparsity/sets.hpp"

namespace dodiff::sparsity {

// An immutable array with one set for each element of a tensor. The default is an array of empty sets, of any length.
struct SetArray {
  std::uint32_t root = 0;
  // The levels of nodes above the sets. The length decides it, and an array of one set is that set.
  std::uint32_t depth = 0;

  bool empty() const { return root == 0; }
  bool operator==(const SetArray& other) const { return root == other.root; }
};

// Stores arrays as trees that share their common parts. So an op that writes a few elements of a large tensor costs
// little. And the ops of a stage under vmap, which unite the same few arrays again and again, cost nothing for each
// sample after the first such union.
class SetArrays {
 public:
  struct Write {
    std::int64_t element;
    Set set;
    // Whether it replaces the element's set, rather than adding to it.
    bool replaces;
  };

  SetArray make(std::span<const Set> elements);
  SetArray filled(Set set, std::int64_t count);
  // An array whose element i is the set of the number `first + i`.
  SetArray numbered(std::int64_t first, std::int64_t count);
  // Both have the same length.
  SetArray unite(SetArray a, SetArray b);
  // Applies the writes in their order. It sorts the list.
  SetArray written(SetArray array, std::int64_t count, std::span<Write> writes);
  // Gives each element of a tensor of sizes `to` the union of the elements that have its position along some axes. See
  // SparsityContext::depends_along.
  SetArray along(SetArray array, const Sizes& from, const Sizes& axes, const Sizes& to);
  // The same, with the axes aligned as broadcasting aligns them.
  SetArray broadcast(SetArray array, const Sizes& from, const Sizes& to);
  SetArray picked(SetArray array, const Sizes& elements);

  Set at(SetArray array, std::int64_t element) const;
  // The union of all elements.
  Set total(SetArray array);

  Sets sets;

 private:
  static constexpr std::uint32_t kBits = 4;
  static constexpr std::size_t kWidth = std::size_t{1} << kBits;
  using Node = std::array<std::uint32_t, kWidth>;

  static std::uint32_t depth_for(std::int64_t count);
  static std::size_t digit(std::int64_t element, std::uint32_t depth);
  std::uint32_t write(std::uint32_t root, std::uint32_t depth, std::span<const Write> writes);

  Interned<Node> nodes_;
  // By the two roots and the depth.
  std::map<std::array<std::uint32_t, 3>, std::uint32_t> unions_;
};

}  // namespace dodiff::sparsity
