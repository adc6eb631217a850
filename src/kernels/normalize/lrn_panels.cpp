#include "kernels/normalize/lrn_panels.hpp"

#include <algorithm>
#include <cstring>

#include "kernels/common/blocks.hpp"
#include "kernels/common/finish.hpp"

namespace dodiff::kernels {
namespace {

// Where neighbours lie this many elements apart, a row of a panel is one position along the axis.
constexpr std::int64_t kFarApart = 32;
// A panel of whole slabs stays in the first level of cache. One cut across slabs needs long rows to be prefetched.
constexpr std::int64_t kSlabPanelBytes = 4096;
constexpr std::int64_t kCrossPanelBytes = 65536;
constexpr std::int64_t kLeastCrossColumns = 64;

// The tensor is [slabs, size, inner]. A panel's rows are either whole slabs, with neighbours in the same row and
// zeros between the rows, or some columns of one slab, with neighbours in other rows.
class Panels {
 public:
  Panels(const Neighbourhood& window, const LrnConstants& constants, const PanelLoop& loop)
      : shape_(around_axis(window.sizes, window.axis)),
        last_axis_(window.sizes.back()),
        bytes_(static_cast<std::int64_t>(size_of(window.dtype))),
        across_(shape_.inner >= kFarApart),
        loop_(loop) {
    const auto [slabs, size, inner] = shape_;
    full_ = {.across = across_,
             .below = std::min(window.below, size - 1),
             .above = std::min(window.above, size - 1),
             .constants = constants};
    const std::int64_t reach = std::max(full_.below, full_.above);
    if (across_) {
      cuts_ = ceil_divide(inner, std::max(kLeastCrossColumns, kCrossPanelBytes / bytes_ / size));
      full_.rows = size;
      full_.columns = round_up(ceil_divide(inner, cuts_), loop.lanes);
      full_.stride = inner;
      full_.sheet_stride = full_.shift = full_.columns;
      cuts_ = ceil_divide(inner, full_.columns);
    } else {
      full_.rows = std::clamp<std::int64_t>(kSlabPanelBytes / bytes_ / (size * inner), 1, slabs);
      full_.columns = full_.stride = size * inner;
      full_.sheet_stride = round_up(full_.columns + reach * inner, loop.lanes);
      full_.shift = inner;
    }
    margin_bytes_ = aligned(memory_for(reach * full_.shift * bytes_));
    sheet_bytes_ = aligned(sum_of_bytes({memory_for(full_.rows * full_.sheet_stride * bytes_), 2 * margin_bytes_}));
    operations_ = static_cast<double>(slabs * size * inner) * static_cast<double>(full_.below + full_.above + 8) *
                  static_cast<double>(loop.inputs);
    blocks_ = Blocks(across_ ? slabs * cuts_ : ceil_divide(slabs, full_.rows),
                     streaming_nanoseconds(operations_ * static_cast<double>(bytes_)));
  }

  Kernel kernel() const {
    return {.run =
                [self = *this](const KernelCall& call) {
                  call.for_each_block(self.blocks_.count(),
                                      [&](std::int64_t block, std::byte* scratch) { self.run(call, block, scratch); });
                },
            .scratch_bytes = sheet_bytes_ * loop_.inputs,
            .parallel = blocks_.parallel(),
            .flops = operations_};
  }

 private:
  void run(const KernelCall& call, std::int64_t block, std::byte* scratch) const {
    std::memset(scratch, 0, sheet_bytes_ * loop_.inputs);
    Panel panel = full_;
    for (std::size_t i = 0; i < loop_.inputs; ++i) panel.sheets[i] = scratch + i * sheet_bytes_ + margin_bytes_;
    const std::int64_t slab = shape_.size * shape_.inner;
    for (std::int64_t index = blocks_.begin(block); index < blocks_.end(block); ++index) {
      std::int64_t first = 0;
      if (across_) {
        const std::int64_t column = index % cuts_ * full_.columns;
        first = index / cuts_ * slab + column;
        panel.columns = std::min(full_.columns, shape_.inner - column);
      } else {
        first = index * full_.rows * slab;
        panel.rows = std::min(full_.rows, shape_.outer - index * full_.rows);
      }
      panel.x = call.input<std::byte>(0) + first * bytes_;
      panel.gradient = call.input<std::byte>(loop_.inputs - 1) + first * bytes_;
      panel.result = call.output<std::byte>() + first * bytes_;
      loop_.function(panel);
      finish(call, panel, first);
    }
  }

  void finish(const KernelCall& call, const Panel& panel, std::int64_t first) const {
    if (panel.columns == panel.stride) {
      finish_elements(call, last_axis_, first, first + panel.rows * panel.columns);
      return;
    }
    for (std::int64_t row = 0; row < panel.rows; ++row, first += panel.stride) {
      finish_elements(call, last_axis_, first, first + panel.columns);
    }
  }

  AroundAxis shape_;
  std::int64_t last_axis_;
  std::int64_t bytes_;
  bool across_;
  PanelLoop loop_;
  // A panel that is not cut short by the tensor's end.
  Panel full_;
  std::int64_t cuts_ = 1;
  std::size_t margin_bytes_ = 0;
  std::size_t sheet_bytes_ = 0;
  double operations_ = 0;
  Blocks blocks_{0, 0};
};

}  // namespace

Kernel run_in_panels(const Neighbourhood& window, const LrnConstants& constants, const PanelLoop& loop) {
  return Panels(window, constants, loop).kernel();
}

}  // namespace dodiff::kernels
