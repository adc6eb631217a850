#pragma once

#include "dodiff/kernel.hpp"

namespace dodiff::kernels {

// An epilogue that reads and writes other tensors beside the result of its kernel.
class FusedEpilogue : public Epilogue {
 public:
  // Adds their elements for a tile to this thread's Lookahead.
  virtual void expect(const Tile& tile) const = 0;

 protected:
  ~FusedEpilogue() = default;
};

}  // namespace dodiff::kernels
