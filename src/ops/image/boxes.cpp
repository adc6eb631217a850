#include "base/size_symbols.hpp"
#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/creation.hpp"
#include "dodiff/ops/image.hpp"
#include "dodiff/ops/indexing.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/random.hpp"
#include "dodiff/ops/shape.hpp"
#include "kernels/index/suppression.hpp"
#include "ops/support/all_or_nothing.hpp"
#include "ops/support/arguments.hpp"
#include "ops/support/composite.hpp"
#include "ops/support/shape_rules.hpp"
#include "ops/support/size.hpp"

// Choosing boxes in images.
namespace dodiff {
namespace ops {
namespace {

Variable decompose_random_crop(const BuildContext& op) {
  Variable x = op.input(0);
  const Variable& draws = op.input(1);
  const SizeList sizes = listed_sizes(op.graph(), op.attribute("shape"));
  const bool has_samples = draws.rank() == 2;
  expect_rank("the input", x, static_cast<int>(sizes.size()) + (has_samples ? 1 : 0));
  expect_shape("the draws", draws, has_samples ? Shape{x.shape()[0], sizes.size()} : Shape{sizes.size()});
  for (std::int64_t i = 0; i < std::ssize(sizes); ++i) {
    const std::int64_t axis = i - std::ssize(sizes);
    const Size& size = sizes[static_cast<std::size_t>(i)];
    const Size room = Size(x, axis) - size;
    if (can_check(room.is_known()) && room.number() < 0)
      fail("cannot crop {} to the larger {}", op.input(0), op.attribute("shape"));
    const Variable places = cast(slice(draws, i, i + 1, -1), float64) * (room + 1).scalar(op.graph(), float64);
    const Variable starts = minimum(cast(places, int64), room.scalar(op.graph()));
    x = apply_op("gather", {x, starts + arange(op.graph(), size)},
                 {{"axis", axis}, {"batch_axes", has_samples ? 1 : 0}});
  }
  return x;
}

// The shape of the draws for a box of `count` axes: [samples, count], or [count] if the box takes in x's first axis.
Integers crop_draws_shape(const Variable& x, std::int64_t count) {
  if (!x.shape().has_rank()) return joined(x.graph(), slice(sizes_between(x, 0, -count), 0, 1), count);
  return x.rank() > count ? integers_of({Size(x, 0), count}) : Integers(count);
}

TensorTypes infer_suppression(const InferContext& op) {
  require_floating(op, 0);
  for (const std::size_t input : {1, 2, 3}) require_same_dtype(op, 0, input);
  for (const std::size_t threshold : {2, 3}) {
    if (op.shape(threshold).has_rank() && provably_different(op.shape(threshold).element_count(), 1)) {
      fail("the threshold {} must be one number", op.describe(threshold));
    }
  }
  Dims dims = op.shape(1).dims();
  if (dims.empty()) fail("the scores {} must have an axis of boxes", op.describe(1));
  dims.emplace_back(4);
  require_shape(op, 0, dims);
  return {{int64, op.shape(1)}};
}

Variable suppress(Variable boxes, Variable scores, const SuppressionOptions& options) {
  expect_rank("the boxes", boxes, 2);
  expect_rank("the scores", scores, 1);
  broadcast_leading(boxes, 2, scores, 1);
  const Variable order =
      apply_operands("non_max_suppression", {boxes, scores, options.iou_threshold, options.score_threshold},
                     {{"limit", options.limit}, {"centers", options.centers}});
  const Variable is_kept = order >= 0;
  Variable kept = boolean_mask(order, is_kept);
  return order.rank() == 1 ? kept : concatenate({slice(nonzero(is_kept), 0, -1, 1), expand_dims(kept, 1)}, 1);
}

}  // namespace

void add_box_ops(OpDefs& all) {
  add_composite(all,
                {"random_crop",
                 "A box of the sizes `shape` in the last axes, placed by uniform draws: [axes] for one box, or "
                 "[samples, axes] for a box in each sample along the first axis.",
                 "",
                 "",
                 {"SDImage.randomCrop"}},
                {.inputs = 2, .attributes = {{"shape", AttributeKind::integers}}, .traits = Trait::any_dtype},
                decompose_random_crop);
  all.push_back({
      .name = "non_max_suppression",
      .summary = "From (boxes, scores, overlap threshold, score threshold): the numbers of the boxes that overlap no "
                 "better one, best first, and then -1.",
      .onnx_name = "NonMaxSuppression",
      .tensorflow_name = "NonMaxSuppressionV3",
      .samediff_names = {"SDImage.nonMaxSuppression"},
      .inputs = 4,
      .attributes = {{"limit", SuppressionOptions().limit.as<Sizes>().front()}, {"centers", false}},
      .traits = Trait::not_differentiable | Trait::infallible,
      .infer = infer_suppression,
      .dtypes = gives_int64,
      .kernel =
          [](const KernelContext& op) {
            const AroundAxis around = around_axis(op.sizes(1), -1);
            return kernels::non_max_suppression({.dtype = op.dtype(0),
                                                 .sets = around.outer,
                                                 .boxes = around.size,
                                                 .limit = op.attribute<std::int64_t>("limit"),
                                                 .centers = op.attribute<bool>("centers")});
          },
  });
}

}  // namespace ops

Variable random_crop(const Input& x, const Integers& shape) {
  return ops::all_or_nothing("random_crop", x.graph(), [&] {
    const std::int64_t count = std::ssize(ops::listed_sizes(x.graph(), shape));
    const Variable draws = random_uniform(x.graph(), float64, ops::crop_draws_shape(x, count));
    return apply_op("random_crop", {x, draws}, {{"shape", shape}});
  });
}

Variable non_max_suppression(const Input& boxes, const Input& scores, const SuppressionOptions& options) {
  return ops::all_or_nothing("non_max_suppression", boxes.graph(),
                             [&] { return ops::suppress(boxes, scores, options); });
}

}  // namespace dodiff
