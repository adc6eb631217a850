#pragma once

#include <vector>

#include "ops/support/unrolling.hpp"

// Reductions in register programs.
namespace dodiff::ops {

// For each element of the result, the elements of the input that go into it.
std::vector<Registers> reduced_groups(const UnrollContext& op);

template <Register (*kReduce)(Registers)>
Registers unroll_reduction(const UnrollContext& op) {
  Registers result;
  for (Registers& group : reduced_groups(op)) result.push_back(kReduce(std::move(group)));
  return result;
}

Register product_of(Registers terms);
Register greatest_of(Registers terms);
Register least_of(Registers terms);
// These two overflow only if their result does.
Register mean_of(Registers terms);
Register norm_of(Registers terms);

}  // namespace dodiff::ops
