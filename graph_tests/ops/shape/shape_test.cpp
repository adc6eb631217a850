#include "dodiff/ops/shape.hpp"

#include <limits>

#include "base/sizes.hpp"
#include "dodiff/error.hpp"
#include "dodiff/eval.hpp"
#include "dodiff/grad.hpp"
#include "dodiff/op.hpp"
#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/creation.hpp"
#include "support/catch.hpp"
#include "support/close.hpp"

namespace dodiff::testing {
namespace {

constexpr std::int64_t kMost = std::numeric_limits<std::int64_t>::max();
constexpr std::int64_t kLeast = std::numeric_limits<std::int64_t>::min();

// 0, 1, 2, ...
Tensor counting(const Sizes& shape) { return Tensor(shape, iota(product(shape))).cast(float64); }

Tensor reals(const Sizes& shape, const std::vector<double>& values) { return {shape, values}; }

// Python's rule.
Sizes sliced(std::int64_t size, std::int64_t start, std::int64_t end, std::int64_t step) {
  const auto place = [&](std::int64_t bound) {
    return std::clamp<std::int64_t>(bound < 0 ? bound + size : bound, step < 0 ? -1 : 0, step < 0 ? size - 1 : size);
  };
  Sizes indices;
  for (std::int64_t index = place(start); step > 0 ? index < place(end) : index > place(end); index += step) {
    indices.push_back(index);
  }
  return indices;
}

}  // namespace

TEST_CASE("shape arithmetic stays symbolic") {
  const Graph g;
  const Dim n = "n";
  const Dim m = "m";
  const Variable x = g.placeholder("x", float32, {n, m, 7, 7});
  const Variable flat = g.placeholder("flat", float32, {Dim::unknown()});
  CHECK(reshape(flat, shape_of(x)).shape() == x.shape());
  CHECK(sum_to(broadcast_to(x, {2, n, m, 7, 7}), shape_of(x)).shape() == x.shape());
  CHECK(zeros_like(x).type() == x.type());
  CHECK(reshape(x, {-1, 7}).shape() == Shape{7 * n * m, 7});
  CHECK(reshape(x, {n, -1}).shape() == Shape{n, 49 * m});
  CHECK(flatten(x).shape() == Shape{n, 49 * m});
  CHECK(flatten(x, 2).shape() == Shape{n, m, 49});
  CHECK(reshape(flat, stack({size_at(x, -1), size_at(x, 0)})).shape() == Shape{7, n});
  CHECK(reshape(flat, flip(identity(shape_of(x)), 0)).shape() == Shape{7, 7, m, n});
  CHECK(arange(g, element_count(x)).shape() == Shape{49 * n * m});
  CHECK(concatenate({x, x, x}, 1).shape() == Shape{n, 3 * m, 7, 7});
  CHECK(pad(x, {1, 0, 0, 0, 2, 0, 0, 1}).shape() == Shape{n + 3, m, 7, 8});
  CHECK(flip(x, {0, 1}).shape() == x.shape());
  CHECK(slice(x, 0, kMost, 0, 2).shape()[0] == floor_divide(n + 1, 2));
  // n - 1 would be wrong where n is 0.
  CHECK(slice(x, 1, kMost).shape()[0].is_unknown());
  CHECK(shape_of(g.placeholder("any", float32, Shape::unknown_rank())).shape() == Shape{Dim::unknown()});
}

TEST_CASE("flatten is right for an empty batch") {
  const Graph g;
  const Variable x = g.placeholder("x", float64, {"batch", 64, 7, 7});
  CHECK(flatten(x).shape() == Shape{"batch", 3136});
  CHECK(eval(flatten(x), {{x, counting({0, 64, 7, 7})}}).shape() == Sizes{0, 3136});
  for (const Shape& shape : {Shape{"a", "b", "c"}, Shape::unknown_rank()}) {
    const Variable y = g.placeholder("", float64, shape);
    CHECK(eval(flatten(y), {{y, counting({0, 2, 3})}}).shape() == Sizes{0, 6});
    CHECK(eval(flatten(y, 0), {{y, counting({4, 2, 3})}}).shape() == Sizes{24});
    CHECK(eval(flatten(y, 3), {{y, counting({4, 2, 3})}}).shape() == Sizes{4, 2, 3, 1});
    CHECK(eval(element_count(y), {{y, counting({4, 2, 3})}}).item<int>() == 24);
    CHECK(eval(size_at(y, -1), {{y, counting({4, 2, 3})}}).item<int>() == 3);
  }
}

TEST_CASE("slice follows NumPy for every bound and step") {
  const Sizes bounds{kLeast, -5, -4, -3, -1, 0, 1, 3, 4, 5, kMost};
  for (const std::int64_t size : {0, 1, 4}) {
    for (const std::int64_t step : {-3, -1, 1, 2}) {
      for (const std::int64_t start : bounds) {
        for (const std::int64_t end : bounds) {
          CAPTURE(size, start, end, step);
          const Attributes attributes{{"starts", start}, {"stops", end}, {"steps", step}};
          const Sizes expected = sliced(size, start, end, step);
          CHECK(run_op("slice", {counting({size})}, attributes)[0].to_vector<std::int64_t>() == expected);
          const Dim inferred = infer_op("slice", {{.dtype = float64, .shape = {"n"}}}, attributes)[0].shape[0];
          CHECK_FALSE(provably_different(inferred, expected.size()));
          if (inferred == Dim("n")) CHECK(std::ssize(expected) == size);
        }
      }
    }
  }
}

TEST_CASE("ops built from slices") {
  for (const Shape& shape : {Shape{2, 4}, Shape{"a", "b"}}) {
    const Graph g;
    const Variable x = g.placeholder("x", float64, shape);
    const Feeds feeds{{x, counting({2, 4})}};
    CHECK(same_bits(eval(select(x, -1, -1), feeds), reals({2}, {3, 7})));
    CHECK(same_bits(eval(flip(x, -1), feeds), reals({2, 4}, {3, 2, 1, 0, 7, 6, 5, 4})));
    CHECK(same_bits(eval(flip(x, {}), feeds), counting({2, 4})));
    CHECK(same_bits(eval(split(x, 2, -1), feeds), {reals({2, 2}, {0, 1, 4, 5}), reals({2, 2}, {2, 3, 6, 7})}));
    CHECK(
        same_bits(eval(stack({select(x, 0, 1), select(x, 0, 0)}, -1), feeds), reals({4, 2}, {4, 0, 5, 1, 6, 2, 7, 3})));
    CHECK(eval(move_axis(expand_dims(x, 0), 0, -1), feeds).shape() == Sizes{2, 4, 1});
    CHECK_THROWS_AS(eval(split(x, 3, 1), feeds), Error);
    CHECK_THROWS_WITH(split(slice(x, 0, 0, 1), std::int64_t{1} << 40, 1), says("cannot cut"));
    CHECK_THROWS_AS(eval(select(x, 0, 2), feeds), Error);
    CHECK_THROWS_AS(eval(select(x, 0, -3), feeds), Error);
    CHECK_THROWS_AS(eval(size_at(x, 2), feeds), Error);
  }
}

TEST_CASE("an axis that no tensor has is an error before the rank is known") {
  const Graph g;
  const Variable x = g.placeholder("x", float32, Shape::unknown_rank());
  const Variable mask = g.placeholder("mask", boolean, {2, 2});
  for (const std::int64_t axis : {kLeast, kMost}) {
    CHECK_THROWS_WITH(split(x, 2, axis), says("out of range"));
    CHECK_THROWS_WITH(apply_op("softmax", {x}, {{"axis", axis}}), says("out of range"));
    CHECK_THROWS_WITH(apply_op("boolean_mask", {x, mask}, {{"axis", axis}, {"count", 1}}), says("out of range"));
    CHECK_THROWS_AS(grad(apply_op("sum", {apply_op("dft", {x}, {{"axis", axis}, {"length", 2}, {"count", 2}})}), x),
                    Error);
  }
}

TEST_CASE("the gradient of a concatenation has its parts' symbolic shapes") {
  const Graph g;
  const Variable a = g.placeholder("a", float64, {"n", 2});
  const Variable b = g.placeholder("b", float64, {"m", 2});
  const Variable cotangent = g.placeholder("cotangent", float64, {Dim("n") + "m", 2});
  const Variables gradients = grad(concatenate({a, b}), {a, b}, cotangent);
  CHECK(gradients[0].shape() == a.shape());
  CHECK(gradients[1].shape() == b.shape());
  const Feeds feeds{{a, counting({1, 2})}, {b, counting({2, 2})}, {cotangent, counting({3, 2})}};
  CHECK(same_bits(eval(gradients, feeds), {reals({1, 2}, {0, 1}), reals({2, 2}, {2, 3, 4, 5})}));
}

TEST_CASE("no gradient flows through stop_gradient or a shape") {
  const Graph g;
  const Variable x = g.constant(reals({2}, {3, 4}));
  CHECK(same_bits(eval(grad(x * stop_gradient(x) + ones_like(x), x)), reals({2}, {3, 4})));
}

TEST_CASE("a reshape keeps a strided layout where it can") {
  struct NoSubgraphs final : SubgraphBinder {
    Kernel bind(const Subgraph&, const std::vector<Facts>&, const TensorTypes&) const override { return {}; }
  };
  const auto strides = [](const Sizes& from, const Sizes& given, const Sizes& to) {
    const OpDef& op = op_named("reshape");
    const Facts facts{.type = {.shape = from}};
    const std::vector<const Facts*> inputs{&facts};
    const std::vector<Attribute> attributes{to};
    const TensorTypes outputs{{.shape = to}};
    const NoSubgraphs binder;
    const std::optional<Layout> layout =
        op.view(KernelContext(InferContext(OpContext(op, attributes), inputs), outputs, binder), {.strides = given});
    return layout ? layout->strides : Sizes{};
  };
  CHECK(strides({6, 4}, {1, 6}, {2, 3, 2, 2}) == Sizes{3, 1, 12, 6});
  CHECK(strides({2, 3, 1, 4}, {3, 1, 77, 6}, {6, 4}) == Sizes{1, 6});
  CHECK(strides({4, 6}, {-12, -2}, {3, 8}) == Sizes{-16, -2});
  CHECK(strides({4, 6}, {0, 0}, {24}) == Sizes{0});
  CHECK(strides({6, 4}, {1, 6}, {24}).empty());
  CHECK(strides({6, 4}, {5, 1}, {4, 6}).empty());
}

TEST_CASE("shape ops name what is wrong") {
  const Graph g;
  const Variable x = g.placeholder("x", float32, {2, 3});
  const Variable y = g.placeholder("y", float32, {2, 4});
  CHECK_THROWS_WITH(reshape(x, {4, -1}), says("cannot reshape \"x\" float32[2, 3] to [4, -1]"));
  CHECK_THROWS_WITH(reshape(x, {-1, -1}), says("only one size"));
  CHECK_THROWS_WITH(reshape(x, {-2, -3}), says("negative"));
  CHECK_THROWS_WITH(reshape(x, {0, -1}), says("no one value"));
  CHECK_THROWS_WITH(reshape(x, {kMost, kMost}), says("too large"));
  CHECK_THROWS_WITH(squeeze(x, 0), says("does not have size 1"));
  CHECK_THROWS_WITH(expand_dims(x, {0, -4}), says("repeated"));
  CHECK_THROWS_WITH(transpose(x, 0), says("not a permutation"));
  CHECK_THROWS_WITH(broadcast_to(x, {2, 1}), says("cannot broadcast"));
  CHECK_THROWS_WITH(broadcast_to(x, {kMost, 2, 3}), says("too large"));
  CHECK_THROWS_WITH(sum_to(x, 2), says("cannot sum"));
  CHECK_THROWS_WITH(slice(x, 0, 1, 0, 0), says("step cannot be 0"));
  CHECK_THROWS_WITH(slice(x, {0, 0}, 1), says("equally long"));
  CHECK_THROWS_WITH(pad(x, {1, 1}), says("two pads for each axis"));
  CHECK_THROWS_WITH(pad(x, {0, -1, 0, 0}), says("negative"));
  CHECK_THROWS_WITH(pad(x, {kMost, 0, 0, 0}), says("too large"));
  CHECK_THROWS_WITH(concatenate({x, y}), says("cannot join \"x\" float32[2, 3] and \"y\" float32[2, 4]"));
  CHECK_THROWS_WITH(concatenate({}), says("nothing to join"));
  CHECK_THROWS_WITH(stack({x, y}), says("same type and shape"));
  CHECK_THROWS_WITH(arange(g, -1), says("negative"));
  CHECK(g.variables().size() == 2);
}

}  // namespace dodiff::testing
