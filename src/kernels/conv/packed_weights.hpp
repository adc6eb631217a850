#pragma once

#include <array>
#include <cstdint>

#include "dodiff/dtype.hpp"
#include "dodiff/kernel.hpp"
#include "kernels/conv/geometry.hpp"

namespace dodiff::kernels {

// The form in which a convolution or its transpose reads its weights: [groups, panels, taps, group_channels, width],
// where a panel has `width` of a group's result channels. Narrow groups lie side by side in one panel instead. The form
// depends on neither the images' sizes nor the padding, so one copy serves every plan and every method.
struct PackedWeights {
  // The weights are not empty.
  PackedWeights(DType type, const Convolution& convolution, bool is_transposed);

  std::int64_t panel_stride() const { return taps * group_channels * width; }
  std::int64_t group_stride() const { return panels * panel_stride(); }
  // Where the weights of a phase start in a panel. Its taps follow one another.
  std::int64_t start_of(const Phase& phase) const;
  std::int64_t size() const { return groups * group_stride() + (suits_winograd ? pieces() : 0); }

  // From the weights to their packed form.
  Kernel pack_kernel() const;
  // The largest magnitude among packed weights that suit Winograd's method. It is not finite if one of them is not.
  float largest(const float* packed) const;

  DType dtype;
  bool transposed;
  // Whether each group has as many results as sources, and a vector holds several groups.
  bool is_narrow;
  // Whether Winograd's method can do the convolution. The pieces' largest magnitudes then follow the panels.
  bool suits_winograd;
  // Narrow groups count as one here.
  std::int64_t groups;
  // The source channels and the result channels of one group.
  std::int64_t group_channels;
  std::int64_t columns;
  std::int64_t taps;
  std::int64_t width;
  std::int64_t panels;

 private:
  struct Axis {
    std::int64_t kernel;
    // The taps of one phase of a transpose lie this far apart.
    std::int64_t period;
  };

  // A tap's place among a panel's.
  std::int64_t place_of(std::int64_t tap) const;
  // Packing goes piece by piece. A piece has some columns and some source channels.
  std::int64_t pieces() const;
  void pack_piece(std::int64_t piece, const std::byte* weights, std::byte* packed, std::byte* staged) const;

  std::array<Axis, 3> axes_{};
  std::int64_t piece_columns_;
  std::int64_t piece_channels_;
};

}  // namespace dodiff::kernels
