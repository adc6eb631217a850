#include <cmath>
#include <numbers>
#include <set>

#include "dodiff/dodiff.hpp"
#include "ops/support/non_finite.hpp"
#include "ops/table/op_table.hpp"
#include "ops/table/verdicts.hpp"
#include "support/catch.hpp"
#include "support/close.hpp"

// What the op table cannot show of layers, losses and image ops: conventions, errors, and the public functions.
namespace dodiff::testing {
namespace {

using Reals = std::vector<double>;

// The result comes from that op, with those attributes among its own.
Verdict is_node(const Variable& result, const std::string& op, const Attributes& attributes = {}) {
  if (result.node().op().name != op) return {"it is made by " + result.node().op().name};
  for (const auto& [name, value] : attributes) {
    if (const Attribute actual = result.node().attributes().at(name); actual != value)
      return {name + " is " + to_string(actual)};
  }
  return {};
}

struct Values {
  Graph graph;
  Variable of(const Sizes& shape, const Reals& values, DType dtype = float64) const {
    const Tensor value = Tensor(shape, values).cast(dtype);
    return is_floating(dtype) ? graph.parameter("", value) : graph.constant(value);
  }
  Variable drawn(const Sizes& shape) const { return graph.parameter("", reals(shape)); }
};

TEST_CASE_METHOD(Values, "activations at their kinks and at extremes", "[networks]") {
  const Variable x = of({5}, {-kInfinity, -1, 0, 1, kInfinity});
  CHECK(holds(softsign(x), {-1, -0.5, 0, 0.5, 1}));
  CHECK(holds(grad(hard_tanh(x), x), {0, 0, 1, 0, 0}));
  CHECK(holds(hard_swish(x), {0, -1.0 / 3, 0, 2.0 / 3, kInfinity}));
  CHECK(holds(select(mish(x), 0, 0), {0}));
  const Variable far = of({2}, {-1000, 1e5}, float32);
  CHECK(holds(log_sigmoid(far), {-1000, 0}));
  CHECK(holds(grad(softsign(far), far) * square(1 + abs(far)), {1, 1}, 1e-6));
  const Variable missing = of({1}, {kNaN});
  for (const Variable& y : {selu(missing), celu(missing), thresholded_relu(missing), shrink(missing),
                            hard_sigmoid(missing), softsign(missing)}) {
    CHECK(holds(y, {kNaN}));
  }
  CHECK_THROWS_WITH(hard_tanh(x, 1, 0), says("high must be at least 1"));
  CHECK_THROWS_WITH(glu(x), says("2 equal parts"));
}

TEST_CASE_METHOD(Values, "batch norm's running statistics, and values that must not cancel", "[networks]") {
  const Variable one = of({1}, {1});
  const Variable zero = of({1}, {0});
  const Variable x = of({2, 1}, {1, 5});
  CHECK(holds(batch_norm_training(x, one, zero, zero, one).running_variance, {1.7}));
  CHECK(holds(batch_norm_training(x, one, zero, zero, one, {.unbiased = false}).running_variance, {1.3}));
  CHECK(holds(batch_norm_training(x, one, zero, zero, one, {.momentum = 0.5}).running_mean, {1.5}));
  CHECK_THROWS_WITH(batch_norm_training(of({1, 1}, {3}), one, zero, zero, one), says("one value a channel"));
  const Variable fed = graph.placeholder("fed", float64, {"batch", 1});
  const Function step = compile({fed}, {batch_norm_training(fed, one, zero, zero, one).running_mean});
  CHECK_THROWS_WITH(step(reals({1, 1})), says("one value a channel"));
  CHECK(close(step(reals({0, 1}))[0], zero.value()));

  const Variable unit = of({1}, {1}, float32);
  const Variable large = of({1, 1, 3}, {30000, 30001, 30005}, float32);
  const double deviation = std::sqrt(14.0 / 3);
  const Reals expected{1 - 2 / deviation, 1 - 1 / deviation, 1 + 3 / deviation};
  CHECK(holds(batch_norm_training(large, unit, unit, unit, unit, {.epsilon = 0}).output, expected, 1e-6));
  CHECK(holds(instance_norm(large, unit, unit, {.epsilon = 0}), expected, 1e-6));
  CHECK_THROWS_WITH(group_norm(large, 2, unit, unit), says("into 2 groups"));
}

TEST_CASE_METHOD(Values, "embeddings accumulate, skip their padding and check their indices", "[networks]") {
  const Variable table = of({3, 1}, {5, 6, 7});
  CHECK(holds(grad(embedding(table, of({4}, {2, 0, 2, 1}, int32), {.padding_index = 0}), table), {0, 1, 2}));
  CHECK_THROWS_WITH(eval(embedding(table, of({1}, {-1}, int64))), says("not one of the embedding table's rows"));
  CHECK_THROWS_WITH(linear(table, table), says("1 != 3"));
}

TEST_CASE_METHOD(Values, "losses of certain, masked and impossible outcomes", "[networks]") {
  const Variable logits = of({3}, {-1000, 0, 1000});
  const Variable labels = of({3}, {1, 1, 1});
  const Variable each = binary_cross_entropy_with_logits(logits, labels, {.reduction = Reduction::none});
  CHECK(holds(each, {1000, std::numbers::ln2, 0}));
  CHECK(holds(grad(grad(each, logits), logits), {0, 0.25, 0}));
  const Variable certain = of({2}, {0, 1});
  CHECK(holds(binary_cross_entropy(certain, certain), {0}));
  CHECK(holds(kl_divergence(log(certain), certain), {0}));
  CHECK(holds(weighted_loss(of({2}, {kNaN, 3}), certain), {3}));
  CHECK(holds(weighted_loss(certain, of({}, {0})), {0}));
  const Variable classes = of({2}, {1, -100}, int64);
  const Variable scores = of({2, 2}, {0, std::log(3), kNaN, kNaN});
  CHECK(holds(grad(cross_entropy(scores, classes, {.ignore_index = -100}), scores), {0.25, -0.25, 0, 0}));
  CHECK_THROWS_WITH(eval(nll_loss(scores, classes)), says("not one of the classes"));
  CHECK_THROWS_WITH(huber_loss(logits, expand_dims(labels, 1)), says("would both be broadcast"));
}

TEST_CASE_METHOD(Values, "CTC of impossible, padded and wrong labels", "[networks]") {
  const Variable logits = of({2, 2, 2}, {0, 0, 0, 0, 0, 0, kNaN, kNaN});
  const Variable labels = of({2, 2}, {1, 1, 1, -7}, int32);
  const Variable lengths = of({2}, {2, 1}, int32);
  const Variable losses =
      ctc_loss(logits, labels, {.logit_lengths = lengths, .label_lengths = lengths, .reduction = Reduction::none});
  CHECK(holds(losses, {kInfinity, std::numbers::ln2}));
  CHECK(holds(grad(losses, logits), {0, 0, 0, 0, 0.5, -0.5, 0, 0}));
  CHECK_THROWS_WITH(eval(ctc_loss(logits, labels)), says("not one of the classes"));
  CHECK_THROWS_WITH(eval(ctc_loss(logits, labels, {.label_lengths = lengths, .blank = 1})),
                    says("a label is the blank"));
  CHECK_THROWS_WITH(eval(ctc_loss(logits, labels, {.label_lengths = lengths + 1})), says("label length"));
}

TEST_CASE_METHOD(Values, "recurrent layers in both directions never read their padding", "[networks]") {
  const RecurrentWeights forward{.input = drawn({1, 8}), .hidden = drawn({2, 8}), .bias = drawn({8})};
  const RecurrentWeights backward{.input = drawn({1, 8}), .hidden = drawn({2, 8})};
  const Variable x = of({3, 1, 1}, {0.5, -1, kNaN});
  const Variable first = drawn({2, 1, 2});
  const RecurrentResult both =
      bidirectional(lstm, x, forward, backward, {.cell = first, .lengths = of({1}, {2}, int32)});
  const RecurrentResult ahead = lstm(slice(x, 0, 2), forward, {.cell = select(first, 0, 0)});
  const RecurrentResult back = lstm(flip(slice(x, 0, 2), 0), backward, {.cell = select(first, 0, 1)});
  const Variable outputs = pad(concatenate({ahead.outputs, flip(back.outputs, 0)}, 2), {0, 0, 0, 1, 0, 0});
  CHECK(close(eval({both.outputs, both.hidden, both.cell, grad(both.outputs, forward.input)}),
              eval({outputs, stack({ahead.hidden, back.hidden}), stack({ahead.cell, back.cell}),
                    grad(outputs, forward.input)})));
  const RecurrentResult step = lstm_cell(select(x, 0, 0), forward, {.cell = select(first, 0, 0)});
  CHECK(close(eval(lstm_cell(select(x, 0, 1), forward, {.hidden = step.hidden, .cell = step.cell}).cell),
              eval(ahead.cell)));

  const std::size_t before = graph.nodes().size();
  CHECK_THROWS_WITH(bidirectional(lstm, x, forward, {.input = backward.input}), says("needs hidden weights"));
  CHECK(graph.nodes().size() == before);
  CHECK_THROWS_WITH(gru(x, forward), says("the input weights"));
  CHECK_THROWS_WITH(lstm(x, forward, {.activations = {{"tanh"}}}), says("it takes 3 activations"));
  CHECK_THROWS_WITH(eval(lstm(x, forward, {.lengths = of({1}, {4}, int32)}).hidden),
                    says("more than the number of steps"));
}

TEST_CASE_METHOD(Values, "each gate activation", "[networks]") {
  const RecurrentWeights weights{.input = of({1, 1}, {1}), .hidden = of({1, 1}, {0})};
  const Variable x = of({2, 1}, {-1, 3});
  const auto through = [&](const char* name) {
    return rnn_cell(x, weights, {.activations = {{name, 0.5, 0.25}}}).hidden;
  };
  CHECK(holds(through("relu"), {0, 3}));
  CHECK(holds(through("affine"), {-0.25, 1.75}));
  CHECK(holds(through("hard_sigmoid"), {0, 1}));
  CHECK(holds(through("leaky_relu"), {-0.5, 3}));
  CHECK(holds(through("thresholded_relu"), {0, 3}));
  CHECK(holds(through("elu"), {std::expm1(-1) / 2, 3}));
  CHECK_THROWS_WITH(through("swish"), says("must be one of"));
}

TEST_CASE_METHOD(Values, "the first of tied cells wins every kind of max pooling", "[networks]") {
  const Variable x = of({1, 1, 2, 3}, {1, 7, 7, 7, 7, 7});
  const auto [values, indices] = max_pool_with_indices(x, {2, 2});
  CHECK(holds(indices, {1, 1}));
  CHECK(holds(max_unpool(values, indices, {2, 3}), {0, 7, 0, 0, 0, 0}));
  CHECK(holds(grad(global_max_pool(x), x), {0, 1, 0, 0, 0, 0}));
  CHECK(holds(grad(adaptive_max_pool(x, {1, 2}), x), {0, 2, 0, 0, 0, 0}));
  CHECK(holds(max_pool_with_indices(of({1, 1, 3}, {9, kNaN, kNaN}), 3).indices, {1}));
  CHECK_THROWS_WITH(eval(max_unpool(values, indices, {1, 1})), says("outside the image"));
}

TEST_CASE_METHOD(Values, "resizing by scales, by aspect, and in any type", "[networks]") {
  const Variable x = drawn({1, 2, 4, 6});
  CHECK(rescale(x, {0.6, 2}).shape() == Shape{1, 2, 2, 12});
  CHECK(resize(x, {3, 3}, {.aspect = Aspect::not_larger}).shape() == Shape{1, 2, 2, 3});
  CHECK(resize(x, {3, 3}, {.aspect = Aspect::not_smaller}).shape() == Shape{1, 2, 3, 5});
  CHECK(check_gradients(square(rescale(x, {0.6, 1.7}, {.mode = Interpolation::cubic})), {x}, {}, {.order = 2}));

  const Variable image = graph.placeholder("image", float64, {1, 2, "height", "width"});
  const Variable scales = graph.placeholder("scales", float64, {2});
  const Function function =
      compile({image, scales}, {rescale(image, scales), resize(image, {3, 3}, {.aspect = Aspect::not_smaller})});
  for (const double scale : {0.6, 0.7}) {
    CHECK(close(function(x.value(), Tensor({2}, Reals{scale, 2})),
                eval({rescale(x, {scale, 2}), resize(x, {3, 3}, {.aspect = Aspect::not_smaller})})));
  }
  CHECK_THROWS_WITH(grad(rescale(image, scales), scales), says("no gradient by its scales"));
  CHECK_THROWS_WITH(rescale(x, {-1, 1}), says("cannot scale by -1"));

  CHECK(holds(resize(of({2}, {0, 255}, uint8), 4, {.mode = Interpolation::cubic}), {0, 58, 197, 255}));
  CHECK(holds(resize(of({2}, {1, kInfinity}), 3, {.coordinates = Coordinates::align_corners}),
              {1, kInfinity, kInfinity}));
  CHECK(holds(adaptive_avg_pool(full(graph, float32, {1, 1, 1000000}, 0.1), 1), {0.1}, 1e-6));
  const Variable lines = drawn({150, 70});
  CHECK(close(eval(resize(lines, 99)), eval(transpose(resize(transpose(lines), 99, {.axes = 0})))));
}

TEST_CASE_METHOD(Values, "sampling outside an image, and grey colours", "[networks]") {
  const Variable x = of({1, 1, 2}, {kNaN, 4});
  const Variable grid = of({1, 3, 1}, {1, 5, kInfinity});
  CHECK(holds(grid_sample(x, grid, {.align_corners = true}), {4, 0, 0}));
  CHECK(holds(grid_sample(x, grid, {.padding = GridPadding::border}), {4, 4, 4}));
  CHECK_THROWS_WITH(eval(crop_and_resize(drawn({1, 1, 2, 2}), drawn({1, 4}), of({1}, {1}, int32), 2)),
                    says("not one of the images"));
  const Variable greys = of({2, 3}, {0, 0, 0, 0.5, 0.5, 0.5});
  CHECK(holds(rgb_to_hsv(greys), {0, 0, 0, 0, 0, 0.5}));
  CHECK(holds(adjust_saturation(adjust_hue(greys, 0.3), 2), {0, 0, 0, 0.5, 0.5, 0.5}));
  CHECK(holds(all(is_finite(grad(rgb_to_hsv(greys), greys))), {1}));
}

TEST_CASE_METHOD(Values, "boxes are suppressed in each set, and crops reach every place", "[networks]") {
  const Variable boxes = of({3, 4}, {0, 0, 1, 1, 0, 0.1, 1, 1.1, 5, 5, 6, 6});
  const Variable scores = of({2, 3}, {0.5, 0.9, 0.2, 0.9, 0.5, 0.95});
  CHECK(holds(non_max_suppression(boxes, select(scores, 0, 0), {.limit = 2, .iou_threshold = 0.9}), {1, 0}));
  CHECK(holds(non_max_suppression(boxes, scores, {.score_threshold = 0.3}), {0, 1, 1, 2, 1, 0}));

  const Function crop = compile({}, {random_crop(of({4}, {0, 1, 2, 3}), 2)});
  std::set<Reals> seen;
  for (int run = 0; run < 60; ++run) seen.insert(crop()[0].to_vector<double>());
  CHECK(seen == std::set<Reals>{{0, 1}, {1, 2}, {2, 3}});
  CHECK_THROWS_WITH(random_crop(boxes, {4, 4}), says("cannot crop"));
}

TEST_CASE_METHOD(Values, "the functions add their ops with their options", "[networks]") {
  const Variable x = drawn({2, 4, 4, 4});
  const Variable v = drawn({4});
  const Variable m = drawn({4, 4});
  const Attributes last{{"channels_last", true}};
  CHECK(is_node(selu(x, {.alpha = 2, .scale = 3}), "selu", {{"alpha", 2.0}, {"scale", 3.0}}));
  CHECK(is_node(shrink(x, 2, 3), "shrink", {{"threshold", 2.0}, {"bias", 3.0}}));
  CHECK(is_node(prelu(x, v), "prelu"));
  CHECK(is_node(crelu(x, 1), "crelu", {{"axis", 1}}));
  CHECK(is_node(hard_tanh_derivative(x, 2, 3), "hard_tanh_derivative", {{"low", 2.0}, {"high", 3.0}}));
  CHECK(is_node(leaky_relu_derivative(x, 2), "leaky_relu_derivative", {{"alpha", 2.0}}));
  CHECK(is_node(sigmoid_derivative(x), "sigmoid_derivative"));
  CHECK(is_node(linear_relu(x, m, v), "linear_relu"));
  CHECK(is_node(bias_add(x, v, 1), "bias_add", {{"axis", 1}}));
  CHECK(is_node(rms_norm(x, m, {.axis = 2, .epsilon = 1}), "rms_norm", {{"axis", 2}, {"epsilon", 1.0}}));
  CHECK(is_node(group_norm(x, 2, v, v, {.channels_last = true}), "group_norm", last));
  CHECK(is_node(batch_norm(x, v, v, v, v, {.axis = 2}), "batch_norm", {{"axis", 2}}));
  CHECK(is_node(multi_head_attention(x, x, x, {.query = m, .key = m, .value = m, .output = m, .value_bias = v},
                                     {.heads = 2, .causal = true, .key_mask = v > 0}),
                "multi_head_attention",
                {{"heads", 2}, {"causal", true}, {"alignment", "last_key"}, {"given", "value_bias, key_mask"}}));
  CHECK(is_node(gru(drawn({2, 2, 4}), {.input = drawn({4, 3}), .hidden = drawn({1, 3})},
                    {.batch_first = true, .clip = 2, .linear_before_reset = false})
                    .hidden,
                "gru", {{"batch_first", true}, {"clip", 2.0}, {"linear_before_reset", false}}));
  CHECK(is_node(sru(drawn({2, 2, 1}), {.input = drawn({1, 3})}, {.reverse = true}).cell, "sru", {{"reverse", true}}));

  CHECK(is_node(mean_absolute_error(x, x, Reduction::sum), "mean_absolute_error", {{"reduction", "sum"}}));
  CHECK(is_node(hinge_loss(x, x), "hinge_loss"));
  CHECK(is_node(cosine_loss(x, x, 1), "cosine_loss", {{"axis", 1}}));
  CHECK(is_node(pairwise_squared_error(x, x), "pairwise_squared_error"));
  CHECK(is_node(poisson_loss(x, x, {.full = true}), "poisson_loss", {{"full", true}}));
  CHECK(is_node(cross_entropy(x, x, {.smoothing = 0.5}), "nll_loss", {{"smoothing", 0.5}}));
  CHECK(is_node(l2_loss(x), "l2_loss"));

  CHECK(is_node(global_avg_pool(x, {.channels_last = true}), "global_avg_pool", last));
  CHECK(is_node(space_to_depth(x, 2, {.channels_last = true}), "space_to_depth", last));
  CHECK(is_node(depth_to_space(x, 2, {.channels_outermost = true}), "depth_to_space", {{"channels_outermost", true}}));
  CHECK(close(eval(batch_to_space(space_to_batch(x, 3, {1, 1}), 3, {1, 1})), x.value()));
  CHECK(close(eval(col2im(im2col(x, {2, 2}, {.strides = 2}), {4, 4}, {2, 2}, {.strides = 2})), x.value()));
  CHECK(is_node(extract_patches(x, {2, 2}, {.same = true}), "extract_patches", {{"same", true}}));
  CHECK(is_node(morphological_dilation(x, drawn({4, 2, 2}), {.channels_last = true}), "morphological_dilation", last));
  CHECK(is_node(separable_conv(x, drawn({4, 1, 2, 2}), drawn({4, 4, 1, 1}), v), "separable_conv"));
  CHECK(is_node(upsample(x, 2, {.channels_last = true}), "upsample", last));
  CHECK(is_node(affine_grid(drawn({1, 2, 3}), {2, 2}, {.align_corners = true}), "affine_grid",
                {{"align_corners", true}}));
  const Variable colors = drawn({3, 2, 2});
  CHECK(close(eval(yuv_to_rgb(rgb_to_yuv(yiq_to_rgb(rgb_to_yiq(colors, 0), 0), 0), 0)), colors.value()));
  CHECK(is_node(hsv_to_rgb(colors, 0), "hsv_to_rgb", {{"axis", 0}}));
  CHECK(is_node(adjust_contrast(colors, 2, 0), "adjust_contrast", {{"axis", 0}}));
}

}  // namespace
}  // namespace dodiff::testing
