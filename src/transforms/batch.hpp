#pragma once

#include <vector>

#include "transforms/region.hpp"

namespace dodiff {

// A batch of samples, and the rewriting of one sample's nodes into nodes for all of them.
class Batch {
 public:
  // As many samples as the first axis of `like` has.
  explicit Batch(const Variable& like);

  const Integers& size() const { return size_; }
  // The batch size and then `sizes`.
  Integers in_front_of(const Integers& sizes) const;
  // The value with a batch axis, broadcast to it if need be.
  Variable spread(const Batched& value) const;

  // Calls `function` on one sample of the arguments, and replaces the nodes that depend on it. The others, and so
  // their random draws, serve the whole batch as they are.
  std::vector<Batched> map(const GraphFunction& function, const std::vector<Batched>& arguments) const;

 private:
  Graph graph_;
  Integers size_;
};

}  // namespace dodiff
