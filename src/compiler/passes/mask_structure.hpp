#pragma once

#include <map>
#include <optional>
#include <utility>

#include "graph/graph_data.hpp"

// Exporters build a mask of [queries, keys] from small tensors: they compare positions, and join the result with a
// padding mask by elementwise ops. Here that computation is done again for the two outcomes of the comparison, which
// gives two small masks and, for each query, the window of keys in which the first one holds.
namespace dodiff::compiler {

// For row i: `base` + `offset`, plus i if `by_row`.
struct KeyBound {
  Variable base{};  // optional integers, [..., rows, 1]
  bool by_row = false;
  Dim offset = 0;

  bool operator==(const KeyBound& other) const;
  // int64[..., rows or 1, 1].
  Variable built(const Graph& graph, Dim rows) const;
};

struct KeyWindow {
  std::optional<KeyBound> start{};
  KeyBound stop{};

  bool operator==(const KeyWindow&) const = default;
};

// The mask is `inside` within the window and `outside` elsewhere. Both broadcast to its shape. Without a window, they
// are the same.
struct SplitMask {
  Variable inside{};
  Variable outside{};
  std::optional<KeyWindow> window{};
};

// Adds nodes to the graph of the masks that it is given, which must have plannable shapes.
class MaskSplitter {
 public:
  SplitMask operator()(const Variable& mask, Dim queries);

 private:
  SplitMask split(const Variable& x, int depth);
  SplitMask split_computed(const Variable& x, const NodeData& node, int depth);

  bool has_one_query_ = false;
  std::map<std::pair<Id, bool>, SplitMask> known_;
};

// A constant of one element if all of x's elements are that number, as those of a broadcast one are. Otherwise x.
Variable as_one_number(const Variable& x);

// Whether x is a constant of one element, which has this value.
bool is_constant_number(const Variable& x, double number);

}  // namespace dodiff::compiler
