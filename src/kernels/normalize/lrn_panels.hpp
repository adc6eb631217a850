#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/normalize/neighbourhood.hpp"

// Cuts a tensor into panels that hold whole neighbourhoods, so that one set of loops serves every axis.
namespace dodiff::kernels {

// Some rows of contiguous elements. Terms to be summed are written to a sheet in scratch, which has zeros wherever a
// neighbourhood overhangs, so a sum is a few loads with no test. Strides are in elements.
struct Panel {
  const void* x = nullptr;
  const void* gradient = nullptr;
  void* result = nullptr;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::int64_t stride = 0;
  // Whether an element's neighbours are in other rows, rather than in its own.
  bool across = false;

  // Where the first row starts in each sheet. Whole vectors may be written at a row's end, if filled with zeros.
  void* sheets[2] = {};
  std::int64_t sheet_stride = 0;
  // From an element of a sheet to its next neighbour.
  std::int64_t shift = 0;
  std::int64_t below = 0;
  std::int64_t above = 0;

  LrnConstants constants{};
};

struct PanelLoop {
  void (*function)(const Panel& panel) = nullptr;
  // It reads this many inputs, and uses a sheet for each.
  std::size_t inputs = 1;
  std::int64_t lanes = 1;
};

// A kernel that runs `loop` on every panel.
Kernel run_in_panels(const Neighbourhood& window, const LrnConstants& constants, const PanelLoop& loop);

}  // namespace dodiff::kernels
