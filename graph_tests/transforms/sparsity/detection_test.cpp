#include "dodiff/ops/convolution.hpp"
#include "dodiff/ops/linalg.hpp"
#include "dodiff/ops/matrices.hpp"
#include "dodiff/ops/scatter.hpp"
#include "dodiff/sparsity_rule.hpp"
#include "dodiff/vmap.hpp"
#include "support/catch.hpp"
#include "transforms/sparsity/checks.hpp"

namespace dodiff::testing {
namespace {

std::string jacobian_picture(const Variable& y, const Variable& x) { return picture(jacobian_sparsity(y, x)); }
std::string hessian_picture(const Variable& y, const Variable& x) { return picture(hessian_sparsity(y, x)); }

// Reverses a vector, and is its own gradient.
void register_reversal(const std::string& name, Trait traits, std::function<void(const SparsityContext&)> rule = {}) {
  register_op({
      .name = name,
      .traits = traits,
      .infer = same_as_input,
      .doDiff = [name](const DiffContext& op) -> Gradients { return {apply_op(name, {op.gradient()})}; },
      .sparsity = std::move(rule),
      .kernel = tensor_kernel([](const TensorCall& call) {
        std::ranges::reverse_copy(call.inputs[0].values<double>(), call.outputs[0].data<double>());
      }),
  });
}

}  // namespace

TEST_CASE("patterns follow elements through views, products and sums", "[sparse]") {
  const Graph g;
  const Variable x = drawn(g, {4});
  CHECK(jacobian_picture(slice(x, 1, 4) * sin(slice(x, 0, 3)), x) == "xx.. .xx. ..xx");
  CHECK(jacobian_picture(sum(reshape(x, {2, 2}), 0), x) == "x.x. .x.x");
  CHECK(jacobian_picture(pad(flip(slice(x, 0, 2), 0), {1, 0}), x) == ".... .x.. x...");
  CHECK(jacobian_picture(cumsum(x, 0), x) == "x... xx.. xxx. xxxx");
  CHECK(jacobian_picture(softmax(reshape(x, {2, 2})), x) == "xx.. xx.. ..xx ..xx");
  CHECK(jacobian_picture(matmul(reshape(x, {2, 2}), drawn(g, {2})), x) == "xx.. ..xx");
  CHECK(jacobian_picture(solve(drawn(g, {2, 2, 2}), reshape(x, {2, 2, 1})), x) == "xx.. xx.. ..xx ..xx");
  CHECK(jacobian_picture(stop_gradient(flip(x, 0)) * x + floor(sum(x)), x) == "x... .x.. ..x. ...x");
  CHECK(jacobian_picture(drawn(g, {2}), x) == ".... ....");
}

TEST_CASE("a Hessian's pattern has only the non-linear couplings", "[sparse]") {
  const Graph g;
  const Variable x = drawn(g, {4});
  const auto at = [&](int i) { return select(x, 0, i); };
  CHECK(hessian_picture(3 * sum(x), x) == ".... .... .... ....");
  CHECK(hessian_picture(at(0) * at(1) + sin(at(2)) + at(3), x) == ".x.. x... ..x. ....");
  CHECK(hessian_picture(maximum(at(0), at(1)) + relu(at(2) + at(3)), x) == ".... .... .... ....");
  CHECK(picture(hessian_sparsity(square(at(0) + at(2)), x, HessianPart::lower)) == "x... .... x.x. ....");
  CHECK(picture(hessian_sparsity(square(at(0) + at(2)), x, HessianPart::upper)) == "x.x. .... ..x. ....");
}

TEST_CASE("constants narrow a pattern, and values that may change do not", "[sparse]") {
  const Graph g;
  const Variable x = drawn(g, {3});
  const Tensor matrix({2, 3}, std::vector<double>{1, 0, 2, 0, 3, 0});
  CHECK(jacobian_picture(matmul(g.constant(matrix), x), x) == "x.x .x.");
  CHECK(jacobian_picture(matmul(x, 2 * transpose(g.constant(matrix))), x) == "x.x .x.");
  CHECK(jacobian_picture(sum(g.constant(matrix) * x, 1), x) == "x.x .x.");
  CHECK(jacobian_picture(matmul(g.parameter("w", matrix), x), x) == "xxx xxx");

  const Variable mask = arange(g, 3) < 1;
  CHECK(jacobian_picture(where(mask, x, flip(x, 0)), x) == "x.. .x. x..");
  CHECK(jacobian_picture(where(x > 0, x, flip(x, 0)), x) == "x.x .x. x.x");

  const Variable fixed = g.constant(integers({2, -3}));
  const Variable fed = g.placeholder("indices", int64, {2});
  CHECK(jacobian_picture(gather(x, fixed), x) == "..x x..");
  CHECK(jacobian_picture(gather(x, fed), x) == "xxx xxx");
  CHECK(jacobian_picture(scatter(x, fixed, slice(x, 0, 2)), x) == ".x. .x. x..");
  CHECK(jacobian_picture(scatter(x, fed, slice(x, 0, 2)), x) == "xx. xx. xxx");

  // The variable of differentiation is free to change, even if it is a constant.
  const Variable zeros = g.constant(reals({0, 0}));
  CHECK(jacobian_picture(zeros * flip(zeros, 0), zeros) == "xx xx");
}

TEST_CASE("a matrix that is built from constants and parameters keeps its zeros", "[sparse]") {
  const Graph g;
  const Variable x = drawn(g, {3});
  const Variable w = drawn(g, {3, 3});
  const Variable rate = drawn(g, {});
  const Variable shift = one_hot(g.constant(integers({1, 2, 2})), 3, float64);
  const Variable system = diag_embed(drawn(g, {3})) - rate * shift / w;
  CHECK(jacobian_picture(matmul(system, x), x) == "xx. .xx ..x");
  CHECK(jacobian_picture(matmul(transpose(tril(w)), x), x) == "xxx .xx ..x");
  CHECK(jacobian_picture(matmul(where(shift > 0, w, 0), x), x) == ".x. ..x ..x");
  CHECK(jacobian_picture(matmul(shift + rate, x), x) == "xxx xxx xxx");
  const ScanBody step = [&](const Variables& c, const Variables&) {
    return ScanResult{.carries = {matmul(system, c[0])}};
  };
  const Variable twice = scan(step, {x}, {}, {.length = 2}).carries[0];
  CHECK(jacobian_picture(twice, x) == "xxx .xx ..x");
  CHECK(matches_dense({twice, matmul(tril(w), x)}, {x, w, rate}));
}

TEST_CASE("a constant stencil keeps its shape", "[sparse]") {
  const Graph g;
  const Variable x = drawn(g, {1, 1, 3, 4});
  const Variable cross = g.constant(Tensor({1, 1, 3, 3}, std::vector<double>{0, 1, 0, 1, -4, 1, 0, 1, 0}));
  CHECK(jacobian_picture(conv(x, cross), x) == ".x..xxx..x.. ..x..xxx..x.");
}

TEST_CASE("a pattern is that of the custom gradient, not of the function", "[sparse]") {
  const Graph g;
  const Variable x = drawn(g, {3});
  const Variable y = custom_gradient([](const Variables& in) { return Variables{round(in[0])}; },
                                     [](const Variables& in, const Variables&, const Variables& out) {
                                       return Variables{pad(slice(out[0] * in[0], 0, 2), {1, 0})};
                                     },
                                     {x})[0];
  CHECK(jacobian_picture(y, x) == ".x. ..x ...");
  // This is the gradient of no function, so the Hessian is not symmetric.
  CHECK(hessian_picture(y, x) == "... x.. .x.");
  CHECK(matches_dense({y}, {x}));
}

TEST_CASE("either branch may run, unless constants decide", "[sparse]") {
  const Graph g;
  const Variable x = drawn(g, {3});
  const auto either = [&](const Variable& predicate) {
    return cond(predicate, [&] { return Variables{select(x, 0, 0)}; }, [&] { return Variables{select(x, 0, 2)}; })[0];
  };
  CHECK(jacobian_picture(either(select(x, 0, 1) > 0), x) == "x.x");
  CHECK(jacobian_picture(either(sum(arange(g, 3)) > 0), x) == "x..");
}

TEST_CASE("mapped stages with branches and loops stay apart", "[sparse]") {
  const Graph g;
  const Variable x = drawn(g, {3, 2});
  const GraphFunction branching = [](const Variables& in) {
    return cond(sum(in[0]) > 0, [&] { return Variables{prod(in[0])}; }, [&] { return Variables{sum(sin(in[0]))}; });
  };
  const GraphFunction looping = [](const Variables& in) {
    const auto is_small = [](const Variables& c) { return sum(square(c[0])) < 9; };
    const auto grow = [](const Variables& c) { return Variables{1.5 * c[0] + 0.1 * sin(flip(c[0], 0))}; };
    return Variables{sum(while_loop(is_small, grow, in)[0])};
  };
  for (const GraphFunction& stage : {branching, looping}) {
    const ScanBody body = [&](const Variables&, const Variables& in) { return ScanResult{.outputs = stage(in)}; };
    for (const Variable& y : {vmap(stage, {x})[0], scan(body, {}, {x}).outputs[0]}) {
      CHECK(jacobian_picture(y, x) == "xx.... ..xx.. ....xx");
      CHECK(hessian_picture(y, x) == "xx.... xx.... ..xx.. ..xx.. ....xx ....xx");
      CHECK(matches_dense({y}, {x}));
    }
  }
}

TEST_CASE("a scan's pattern follows its carries and its index", "[sparse]") {
  const Graph g;
  const Variable x = drawn(g, {4});
  const Variable start = drawn(g, {});
  const ScanBody running = [](const Variables& c, const Variables& in) {
    return ScanResult{.carries = {sin(c[0]) * in[0]}, .outputs = {c[0]}};
  };
  const ScanBody delayed = [](const Variables& c, const Variables& in) {
    return ScanResult{.carries = in, .outputs = {c[0] * in[0]}};
  };
  const IndexedScanBody windows = [&](const Variables&, const Variables& in, const Variable& index) {
    return ScanResult{.outputs = {sum(square(dynamic_slice(x, index, 2))) * gather(x, in[0])}};
  };
  const Variables ys{scan(running, {start}, {x}).outputs[0], scan(running, {start}, {x}, {.reverse = true}).outputs[0],
                     scan(delayed, {start}, {x}, {.checkpoint = true}).outputs[0],
                     scan(windows, {}, {g.constant(integers({3, 1, 2}))}).outputs[0]};
  CHECK(jacobian_picture(ys[0], x) == ".... x... xx.. xxx.");
  CHECK(jacobian_picture(ys[1], x) == ".xxx ..xx ...x ....");
  CHECK(jacobian_picture(ys[2], x) == "x... xx.. .xx. ..xx");
  CHECK(jacobian_picture(ys[3], x) == "xx.x .xx. ..xx");
  CHECK(matches_dense(ys, {x, start}));
}

TEST_CASE("a loop of unknown length may take any number of steps", "[sparse]") {
  const Graph g;
  const Variable x = drawn(g, {4});
  const auto shift = [](const Variables& c) { return Variables{pad(slice(c[0], 0, 3), {1, 0})}; };
  const Variable y = while_loop([](const Variables& c) { return sum(abs(c[0])) > 0.5; }, shift, {x})[0];
  CHECK(jacobian_picture(y, x) == "x... xx.. xxx. xxxx");
}

TEST_CASE("a sum over a named size keeps the other axes apart", "[sparse]") {
  const Graph g;
  const Variable data = g.placeholder("data", float64, {"batch", 3});
  const Variable w = drawn(g, {3});
  const Variable loss = mean(square(data * w));
  CHECK(hessian_picture(loss, w) == "x.. .x. ..x");
  CHECK(matches_dense({loss}, {w}, {{data, drawn(Sizes{5, 3})}}));
}

TEST_CASE("a user's op is dense unless its record says more", "[sparse]") {
  register_reversal("opaque_reversal", Trait::none);
  register_reversal("moving_reversal", Trait::moves_elements);
  register_reversal("ruled_reversal", Trait::none, [](const SparsityContext& op) {
    const std::int64_t count = op.sizes(0)[0];
    for (std::int64_t i = 0; i < count; ++i) op.add(i, op.of(0, count - 1 - i));
  });
  register_reversal("misruled_reversal", Trait::none, [](const SparsityContext& op) { op.add(0, op.of(0, 3)); });
  const Graph g;
  const Variable x = drawn(g, {3});
  CHECK(jacobian_picture(apply_op("opaque_reversal", {x}), x) == "xxx xxx xxx");
  CHECK(jacobian_picture(apply_op("moving_reversal", {x}), x) == "..x .x. x..");
  CHECK(jacobian_picture(apply_op("ruled_reversal", {x}), x) == "..x .x. x..");
  CHECK_THROWS_WITH(jacobian_sparsity(apply_op("misruled_reversal", {x}), x),
                    says("misruled_reversal") && says("element 3 of input 0, which has 3"));
}

}  // namespace dodiff::testing
