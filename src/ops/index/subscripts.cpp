#include "dodiff/ops/subscripts.hpp"

#include <algorithm>

#include "base/size_symbols.hpp"
#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/creation.hpp"
#include "dodiff/ops/indexing.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/shape.hpp"
#include "graph/numbers.hpp"
#include "ops/support/all_or_nothing.hpp"
#include "ops/support/arguments.hpp"
#include "ops/support/axes.hpp"
#include "ops/support/half_precision.hpp"

namespace dodiff {
namespace ops {
namespace {

bool is_mark(const Subscript& item, Placemark mark) {
  return std::holds_alternative<Placemark>(item) && std::get<Placemark>(item) == mark;
}

// How many of x's axes it stands for, where an ellipsis has none.
int axes_taken(const Subscript& item) {
  if (const auto* variable = std::get_if<Variable>(&item)) return variable->dtype() == boolean ? variable->rank() : 1;
  return std::holds_alternative<Placemark>(item) ? 0 : 1;
}

// `box`, with `part` in place of the slice that has the attributes `cut`, which are for one axis.
Variable put_back(const Variable& box, const Attributes& cut, const Variable& part) {
  const auto axis = cut.at("axes").as<std::int64_t>();
  if (cut.at("steps") == Attribute(1)) {
    const Variable before = slice(box, 0, cut.at("starts"), axis);
    const Variable after = slice(box, size_along(before, axis) + size_along(part, axis), kToEnd, axis);
    return reshape(concatenate({before, part, after}, axis), sizes_of(box));
  }
  const Attributes place = with(cut, {{"shape", sizes_of(box)}});
  const Variable inside = apply_op("slice_bp", {full(box.graph(), boolean, sizes_of(part), 1)}, place);
  return where(inside, apply_op("slice_bp", {part}, place), box);
}

// Subscripts in three stages: slices cut a box out of x; axes of size 1 come and go, which gives the view; and
// variables pick from that.
class Selection {
 public:
  Selection(const Variable& x, const std::vector<Subscript>& subscripts) : boxes_{x} {
    int taken = 0;
    for (const Subscript& item : subscripts) {
      taken += axes_taken(item);
      has_variables_ = has_variables_ || std::holds_alternative<Variable>(item);
    }
    if (taken > x.rank()) fail("{} has fewer than the {} axes that are indexed", x, taken);
    if (std::ranges::count_if(subscripts, [](const Subscript& item) { return is_mark(item, ellipsis); }) > 1) {
      fail("there may be only one ellipsis");
    }
    bool after_pick = false;
    for (const Subscript& item : subscripts) {
      const std::size_t before = indices_.size();
      add(item, x.rank() - taken);
      const bool picks = indices_.size() > before;
      if (picks && before > 0 && !after_pick) neighbours_ = false;
      after_pick = picks;
    }
    view_ = boxes_.back();
    if (!dropped_.empty()) view_ = squeeze(view_, dropped_);
    if (!inserted_.empty()) view_ = expand_dims(view_, inserted_);
    if (indices_.size() < 2) return;
    for (Variable& index : indices_) index = as_int64(index);
    coordinates_ = stack(broadcast_together(indices_), -1);
  }

  Variable read() const {
    if (indices_.empty()) return view_;
    if (indices_.size() == 1) return gather(view_, indices_.front(), picked_axes_.front());
    return transpose(gather_nd(transpose(view_, picked_first()), coordinates_), result_order());
  }

  Variable written(const Operand& values, ScatterMode mode) const {
    const Variable& x = boxes_.front();
    const Variable given = values.beside(x);
    if (given.dtype() != x.dtype()) fail("{} must have the type of {}", given, x);
    Variable part = reshape(updated_view(broadcast_to(given, sizes_of(read())), mode), sizes_of(boxes_.back()));
    for (std::size_t i = cuts_.size(); i-- > 0;) part = put_back(boxes_[i], cuts_[i], part);
    return part;
  }

 private:
  void add(const Subscript& item, int hidden) {
    if (const auto* position = std::get_if<Integer>(&item)) {
      add_position(*position);
    } else if (const auto* range = std::get_if<Slice>(&item)) {
      if (range->start || range->stop || range->step != 1) {
        cut(range->start.value_or(range->step < 0 ? -1 : 0), range->stop.value_or(range->step < 0 ? kToStart : kToEnd),
            range->step);
      }
      pass(1);
    } else if (const auto* variable = std::get_if<Variable>(&item)) {
      if (variable->dtype() == boolean) {
        add_mask(*variable);
      } else {
        pick(*variable);
      }
    } else if (is_mark(item, ellipsis)) {
      pass(hidden);
    } else {
      inserted_.push_back(view_axis_++);
    }
  }

  void add_position(std::int64_t position) {
    const Variable x = boxes_.front();
    const Dim size = x.shape()[axis_];
    if (can_check(size.is_static()) && (position < -size.size() || position >= size.size())) {
      fail(ErrorKind::out_of_range, "index {} is out of range for axis {} of {}", position, axis_, x);
    }
    // Beside variables, NumPy treats a plain position as one of them.
    if (has_variables_) {
      pick(x.graph().constant(Tensor::scalar(position)));
      return;
    }
    cut(position, position == -1 || position == kToEnd ? kToEnd : position + 1, 1);
    dropped_.push_back(axis_++);
  }

  void add_mask(const Variable& mask) {
    const Variable x = boxes_.front();
    const Dims dims = x.shape().dims();
    const int rank = mask.rank();
    if (rank == 0 || provably_different(Dims(dims.begin() + axis_, dims.begin() + axis_ + rank), mask.shape())) {
      fail("the mask {} does not match {} from axis {} on", mask, x, axis_);
    }
    // The reshape checks symbolic sizes when the graph runs.
    const Variable places = nonzero(reshape(mask, sizes_between(x, axis_, axis_ + rank)));
    for (int axis = 0; axis < rank; ++axis) pick(select(places, 1, axis));
  }

  void cut(const Integers& start, const Integers& stop, std::int64_t step) {
    cuts_.push_back({{"starts", start}, {"stops", stop}, {"axes", axis_}, {"steps", step}});
    boxes_.push_back(apply_op("slice", {boxes_.back()}, cuts_.back()));
  }

  void pick(const Variable& indices) {
    indices_.push_back(indices);
    picked_axes_.push_back(view_axis_);
    pass(1);
  }

  void pass(int axes) {
    axis_ += axes;
    view_axis_ += axes;
  }

  // The order of the view's axes that gather_nd needs.
  Sizes picked_first() const {
    Sizes order = picked_axes_;
    for (const std::int64_t axis : iota(view_.rank())) {
      if (std::ranges::count(picked_axes_, axis) == 0) order.push_back(axis);
    }
    return order;
  }

  // The order of gather_nd's axes that NumPy gives.
  Sizes result_order() const {
    const int index_rank = coordinates_.rank() - 1;
    Sizes order = iota(view_.rank() - std::ssize(picked_axes_) + index_rank);
    if (neighbours_)
      std::rotate(order.begin(), order.begin() + index_rank, order.begin() + index_rank + picked_axes_.front());
    return order;
  }

  Variable updated_view(const Variable& values, ScatterMode mode) const {
    if (indices_.size() == 1) return scatter(view_, indices_.front(), values, picked_axes_.front(), mode);
    if (!indices_.empty()) {
      const Variable updates = transpose(values, inverse_permutation(result_order()));
      return transpose(scatter_nd(transpose(view_, picked_first()), coordinates_, updates, mode),
                       inverse_permutation(picked_first()));
    }
    switch (mode) {
      case ScatterMode::replace: return values;
      case ScatterMode::add: return view_ + values;
      case ScatterMode::multiply: return view_ * values;
      case ScatterMode::min: return minimum(view_, values);
      default: return maximum(view_, values);
    }
  }

  // x, and what is left of it after each cut.
  Variables boxes_;
  std::vector<Attributes> cuts_;
  Sizes dropped_;
  Sizes inserted_;
  Variable view_;
  Variables indices_;
  Sizes picked_axes_;
  Variable coordinates_;
  bool has_variables_ = false;
  bool neighbours_ = true;
  // The next axis of x and of the view.
  int axis_ = 0;
  int view_axis_ = 0;
};

}  // namespace
}  // namespace ops

Subscript::Subscript(SourceLocation where, const Variable& indices) : variant(indices), location(where) {
  if (indices.is_literal()) emplace<Integer>(as_integer(*number_in(indices), "an index"));
}

Variable Variable::operator[](const Subscript& index) const { return subscript({*this, index.location}, {index}); }

Variable Variable::operator[](std::initializer_list<Subscript> indices) const {
  return subscript({*this, indices.size() == 0 ? SourceLocation() : indices.begin()->location}, indices);
}

Variable subscript(const Input& x, const std::vector<Subscript>& subscripts) {
  return ops::all_or_nothing("subscript", x.graph(), [&] { return ops::Selection(x, subscripts).read(); });
}

Variable subscript_update(const Input& x, const std::vector<Subscript>& subscripts, const Operand& values,
                          ScatterMode mode) {
  return ops::all_or_nothing("subscript_update", x.graph(), [&] {
    // Arithmetic with a plain number is done in float32 beside a half type.
    const bool computes = !values.variable().defined() && mode != ScatterMode::replace;
    return cast(ops::Selection(computes ? ops::widened(x) : Variable(x), subscripts).written(values, mode), x.dtype());
  });
}

}  // namespace dodiff
