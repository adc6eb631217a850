#pragma once

#include <optional>

#include "dodiff/op.hpp"

namespace dodiff::ops {

// Finds, for each update of a scatter, the last update that goes to the same place. The cost depends only on the number
// of updates. The updates are "lined up" when those of the indices' axes that may repeat a place have become one.
class LastPicks {
 public:
  // Returns nothing if a rank is unknown, or if the updates are not few beside the size of the axis.
  static std::optional<LastPicks> of(const BuildContext& op, bool elements, std::int64_t batch_axes);

  // Whether no place can repeat.
  bool are_distinct() const { return count_ == 1; }
  // Whether the number of updates is static, and not the very size of the axis.
  bool are_fewer() const { return count_.is_static() && count_ != x_.shape()[axis_]; }
  // Indices that make the same op send each lined-up update to the position of its last one.
  Variable slots() const;
  // Whether each update is the last. It broadcasts against the lined-up updates.
  Variable is_last() const;
  Variable lined_up(const Variable& like_updates) const;
  Variable restored(const Variable& lined) const;

 private:
  LastPicks(const BuildContext& op, bool elements, int batch_axes);
  // The indices with the axis of the picks last.
  Variable lines() const;

  Variable x_;
  Variable indices_;
  Variable updates_;
  bool elements_;
  int batch_axes_;
  int axis_;
  Dim count_ = 1;
};

}  // namespace dodiff::ops
