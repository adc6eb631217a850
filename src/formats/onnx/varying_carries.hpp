#pragma once

#include <functional>
#include <vector>

#include "dodiff/graph.hpp"

// ONNX lets a loop's carries change their sizes, and dodiff's loops do not. Such a carry travels padded to a capacity,
// with its true sizes beside it.
namespace dodiff::onnx {

// One trip of a Loop. It returns the next condition, the next carries, and the scan outputs.
using LoopStep = std::function<Variables(const Variable& index, const Variables& carries)>;

class VaryingCarries {
 public:
  // Finds the axes whose sizes may change. Throws if a carry changes its rank.
  VaryingCarries(const Graph& graph, const LoopStep& step, const Variables& initial);

  bool empty() const { return axes_.empty(); }

  // The sizes along those axes, as an int64 vector. A capacity has the same form.
  Variable sizes_of(const Variables& carries) const;
  // The carries, padded or cut to the capacity, and then their true sizes.
  Variables packed(Variables carries, const Variable& capacity) const;
  Variables unpacked(Variables packed) const;

 private:
  struct Axis {
    std::size_t carry;
    int axis;
    int rank;
    bool operator==(const Axis&) const = default;
  };
  std::vector<Axis> axes_;
};

}  // namespace dodiff::onnx
