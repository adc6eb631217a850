#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <vector>

#include "graph/place.hpp"

// Which nodes do the same work, and where the batched nodes that replace them get their operands.
namespace dodiff::sparsity {

// One result of a group, for all of its members, as a vector. Pack 0 is the xs.
struct Pack {
  std::int64_t size = 0;
  // The lists of elements that are read from it, each with the variable for them once that is built.
  std::map<Sizes, Variable> reads{};
};

// A vector of operands' elements. They are either read from a pack, or do not depend on the xs.
struct Supply {
  const Variable* read = nullptr;
  Variables outside{};
  // Whether it holds one member's elements, which all members share.
  bool is_shared = false;
  // Whether a sum subtracts these terms.
  bool is_subtracted = false;
};

// Nodes that have the same op, and whose operands come from the same groups.
struct Group {
  enum class Kind : std::uint8_t {
    op,    // one supply for each operand
    sum,   // a long chain of additions and subtractions, whose terms come in a few supplies
    join,  // a concatenation of many parts, which come in a few supplies
  };
  Kind kind = Kind::op;
  // The first member. The join of the ys has none.
  Place node{};
  std::int64_t members = 0;
  std::size_t first_pack = 0;
  std::vector<Supply> supplies{};
  // For a join: the place of each element of a member's result among that member's supplied elements.
  Sizes order{};
};

struct RerollPlan {
  std::deque<Pack> packs;
  // Each reads only packs of earlier ones. The last is the join of the ys.
  std::vector<Group> groups;
};

// Reads of a pack beyond this many are served together, so that their gradients are not each as large as the pack.
inline constexpr std::size_t kMostSeparateReads = 32;

std::optional<RerollPlan> plan_reroll(const Variables& ys, const Variables& xs);

}  // namespace dodiff::sparsity
