// Ops that cut boxes out of a tensor.
#include <bit>
#include <limits>
#include <utility>

#include "base/message.hpp"
#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/reductions.hpp"
#include "dodiff/ops/shape.hpp"
#include "formats/tensorflow/call.hpp"
#include "ops/support/shape_rules.hpp"

namespace dodiff::tensorflow {
namespace {

using ops::kToEnd;

constexpr std::int64_t kToStart = std::numeric_limits<std::int64_t>::min();
// More parts than this are a sign of damage.
constexpr std::int64_t kMostParts = 1 << 16;

// A size of -1 reaches to the end.
Variable convert_slice(const Call& call) {
  const Variable starts = cast(call.input(1), int64);
  const Variable sizes = cast(call.input(2), int64);
  const Variable ends = where(equal(sizes, -1), kToEnd, starts + sizes);
  Variable box = slice(call.input(0), call.as_integers(starts), call.as_integers(ends));
  const Sizes asked = call.literal(sizes).value_or(Sizes());
  for (std::int64_t axis = 0; box.shape().has_rank() && axis < std::ssize(asked); ++axis) {
    const std::int64_t size = asked[static_cast<std::size_t>(axis)];
    if (size != -1 && provably_different(box.shape()[axis], size))
      fail("a box of {} reaches beyond {}", asked, call.input(0));
  }
  return box;
}

// Python's subscripts, one for each element of `begin`, `end` and `strides` and each bit of the masks. Axes after the
// ellipsis are counted from the end, so that the rank need not be known.
class StridedSlice {
 public:
  explicit StridedSlice(const Call& call) : call_(call), x_(call.input(0)) {
    for (std::size_t input = 1; input <= 3 && count_ < 0; ++input) {
      const Shape shape = call.input(input).shape();
      if (shape.is_static() && shape.rank() == 1) count_ = shape[0].size();
    }
    if (count_ < 0 || count_ > kMaxRank)
      fail(ErrorKind::unsupported, "{} must be a short vector of known length", call.input(1));
  }

  Variable convert() {
    const auto ellipses = static_cast<std::uint64_t>(call_.node.integer("ellipsis_mask", 0));
    if (std::popcount(ellipses) > 1) fail("there may be only one ellipsis");
    const std::int64_t ellipsis = std::min<std::int64_t>(std::countr_zero(ellipses), count_);
    Place front{.input = 0, .output = 0, .step = 1};
    for (std::int64_t entry = 0; entry < ellipsis; ++entry) add(entry, front);
    Place back{.input = -1, .output = -1, .step = -1};
    for (std::int64_t entry = count_ - 1; entry > ellipsis; --entry) add(entry, back);
    if (x_.shape().has_rank() && front.input - back.input - 1 > x_.rank()) fail("{} has too few axes", call_.input(0));
    if (!dropped_.empty()) x_ = squeeze(x_, dropped_);
    return inserted_.empty() ? x_ : expand_dims(x_, inserted_);
  }

 private:
  // The next axis of the input and of the result, and the direction in which they are counted.
  struct Place {
    std::int64_t input;
    std::int64_t output;
    std::int64_t step;
  };

  bool is_set(std::string_view mask, std::int64_t entry) const {
    return ((static_cast<std::uint64_t>(call_.node.integer(mask, 0)) >> static_cast<unsigned>(entry)) & 1U) != 0;
  }

  Variable element(std::size_t input, std::int64_t entry) const {
    return cast(slice(call_.input(input), entry, entry + 1), int64);
  }

  void cut(const Variable& start, const Variable& end, const Variable& step, std::int64_t axis) {
    x_ = slice(x_, call_.as_integers(start), call_.as_integers(end), axis, call_.as_integers(step));
  }

  void add(std::int64_t entry, Place& place) {
    if (is_set("new_axis_mask", entry)) {
      inserted_.push_back(std::exchange(place.output, place.output + place.step));
      return;
    }
    const std::int64_t axis = std::exchange(place.input, place.input + place.step);
    const Variable start = element(1, entry);
    if (is_set("shrink_axis_mask", entry)) {
      cut(start, where(equal(start, -1), kToEnd, start + 1), call_.constant({1}), axis);
      dropped_.push_back(axis);
      return;
    }
    place.output += place.step;
    const Variable step = element(3, entry);
    const bool from_start = is_set("begin_mask", entry);
    const bool to_end = is_set("end_mask", entry);
    if (from_start && to_end && call_.literal(step) == Sizes{1}) return;
    cut(from_start ? where(step < 0, -1, call_.constant({0})) : start,
        to_end ? where(step < 0, kToStart, call_.constant({kToEnd})) : element(2, entry), step, axis);
  }

  const Call& call_;
  Variable x_;
  std::int64_t count_ = -1;
  Sizes dropped_;
  Sizes inserted_;
};

std::int64_t part_count(const Call& call, std::string_view attribute, std::int64_t least) {
  const std::int64_t count = call.node.integer(attribute);
  if (count < least || count > kMostParts) fail("it cannot give {} parts", count);
  return count;
}

Variables cut_into(const Call& call, const Variable& x, const Variable& sizes, const Attribute& axis) {
  const Variable counted = reshape(sizes, part_count(call, "num_split", 1));
  return add_node(call.graph, "split_sizes", {x}, {{"sizes", call.as_integers(counted)}, {"axis", axis}});
}

Variables convert_split(const Call& call) {
  const std::int64_t count = part_count(call, "num_split", 1);
  const Variable& x = call.input(1);
  const Attribute axis = call.integer(0);
  if (axis.kind() == AttributeKind::integer) return split(x, count, axis.as<std::int64_t>());
  return cut_into(call, x, broadcast_to(apply_op("gather", {shape_of(x), call.scalar(0)}) / count, count), axis);
}

// One size may be -1, for whatever is left.
Variables convert_split_sizes(const Call& call) {
  const Variable& x = call.input(0);
  const Variable sizes = cast(call.input(1), int64);
  const Variable whole = apply_op("size_at", {x}, {{"axis", call.integer(2)}});
  const Variable open = equal(sizes, -1);
  const Tensor any_open = call.known(any(open));
  const bool is_complete = any_open.defined() && !any_open.item<bool>();
  return cut_into(call, x, is_complete ? sizes : where(open, whole - sum(sizes) - 1, sizes), call.integer(2));
}

Variables convert_unpack(const Call& call) {
  const std::int64_t count = part_count(call, "num", 0);
  if (count == 0) return {};
  return add_node(call.graph, "unstack", {call.input()}, {{"count", count}, {"axis", call.node.integer("axis", 0)}});
}

}  // namespace

Converters slice_converters() {
  return {
      {"Slice", convert_slice},        {"Split", convert_split},
      {"SplitV", convert_split_sizes}, {"StridedSlice", +[](const Call& call) { return StridedSlice(call).convert(); }},
      {"Unpack", convert_unpack},
  };
}

}  // namespace dodiff::tensorflow
