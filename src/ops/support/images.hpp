#pragma once

#include "dodiff/ops/shape.hpp"
#include "ops/support/arguments.hpp"
#include "ops/support/size.hpp"

namespace dodiff::ops {

// The sizes of an image with any number of spatial axes, in the layout that the attribute "channels_last" says.
struct ImageSizes {
  ImageSizes(const OpContext& op, const Variable& x) : channels_last(op.attribute<bool>("channels_last")) {
    expect_rank("the image", x, 3);
    batch = Size(x, 0);
    channels = Size(x, channel_axis());
    spatial = channels_last ? axis_sizes(x, 1, -1) : axis_sizes(x, 2);
  }

  int channel_axis() const { return channels_last ? -1 : 1; }
  int first_spatial_axis() const { return channels_last ? 1 : 2; }
  Sizes spatial_axes() const {
    Sizes axes = iota(std::ssize(spatial));
    for (std::int64_t& axis : axes) axis += first_spatial_axis();
    return axes;
  }

  // Those of an image of the same batch and layout.
  SizeList with(const Size& other_channels, const SizeList& other_spatial) const {
    return channels_last ? SizeList{batch} | other_spatial | SizeList{other_channels}
                         : SizeList{batch, other_channels} | other_spatial;
  }

  // An attribute that has a size for each spatial axis, or one for all.
  SizeList for_each_axis(const BuildContext& op, const char* attribute) const {
    SizeList sizes = listed_sizes(op.graph(), op.attribute(attribute));
    if (sizes.size() == 1) sizes.assign(spatial.size(), Size(sizes.front()));
    if (sizes.size() != spatial.size())
      fail("\"{}\" has {} values, but the image has {} spatial axes", attribute, sizes.size(), spatial.size());
    return sizes;
  }

  bool channels_last;
  Size batch = 0;
  Size channels = 0;
  SizeList spatial;
};

}  // namespace dodiff::ops
