#include <cmath>
#include <functional>

#include "dodiff/compile.hpp"
#include "dodiff/control_flow.hpp"
#include "dodiff/grad.hpp"
#include "dodiff/interchange.hpp"
#include "dodiff/io.hpp"
#include "dodiff/ops/activations.hpp"
#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/creation.hpp"
#include "dodiff/ops/indexing.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/losses.hpp"
#include "dodiff/ops/math.hpp"
#include "dodiff/ops/matmul.hpp"
#include "dodiff/ops/pooling.hpp"
#include "dodiff/ops/reductions.hpp"
#include "dodiff/ops/shape.hpp"
#include "dodiff/ops/statistics.hpp"
#include "dodiff/vmap.hpp"
#include "ops/table/verdicts.hpp"
#include "support/catch.hpp"
#include "support/scratch.hpp"
#include "support/tensors.hpp"

namespace dodiff::testing {
namespace {

using Reals = std::vector<double>;

// Compares the derivatives of two spellings up to order 4, in both modes, where no row, one row and both rows are zero.
void check_agree(const Variable& x, const Variable& spelled, const Variable& smooth, double tolerance = 1e-9) {
  const Variable direction = x.graph().constant(drawn({2, 2}, 1));
  const auto derivatives = [&](const Variable& y) {
    Variables all;
    Variable reverse = sum(y);
    Variable forward = reverse;
    for (int order = 1; order <= 4; ++order) {
      all.push_back(grad(reverse, x));
      reverse = sum(all.back() * direction);
      all.push_back(forward = jvp({forward}, {x}, {direction})[0]);
    }
    all.push_back(hessian(y, x));
    all.push_back(jacobian(grad(y, x), x, JacobianMode::forward));
    return all;
  };
  const Variables actual = derivatives(spelled);
  const Variables expected = derivatives(smooth);
  const Function planned = compile({x}, {actual[2]});
  for (const Reals& point : {Reals{0, 0, 0, 0}, Reals{0, 0, 3, -4}, Reals{1, 2, -0.5, 1}}) {
    CAPTURE(point);
    const Tensor value({2, 2}, point);
    const Tensors right = eval(expected, {{x, value}});
    CHECK(close(eval(actual, {{x, value}}), right, tolerance));
    CHECK(close(planned(value)[0], right[2], tolerance));
  }
  x.graph().verify();
}

struct Rows {
  Graph graph;
  Variable x = graph.placeholder("x", float64, {2, 2});
  Variable n = norm2(x, 1);
  Variable s = sum(square(x), 1);

  Variable constant(const Reals& values) const { return graph.constant(reals(values)); }
};

}  // namespace

// NOLINTNEXTLINE(cppcoreguidelines-macro-usage): the section is named by the spelling
#define AGREE(spelled, ...) \
  SECTION(#spelled) { check_agree(x, spelled, __VA_ARGS__); }

TEST_CASE_METHOD(Rows, "products and powers of a norm are smooth at 0", "[roots]"){
    AGREE(square(n), s) AGREE(n * n, s) AGREE(norm2(x, 1) * norm2(x, 1), s) AGREE(pow(n, 2), s)
        AGREE(pow(n, 4), square(s)) AGREE(n * n * n * n, square(s)) AGREE(pow(n, 3) * n, square(s))
            AGREE(square(square(n)), square(s)) AGREE(pow(n, constant({2, 4})), pow(s, constant({1, 2})))
                AGREE(pow(n, graph.parameter("p", reals({2}))), s) AGREE(0.5 * n * n, 0.5 * s)
                    AGREE(square(2 * n), 4 * s) AGREE(-n * (n / 4), s / -4) AGREE(n * exp(sum(x)) * n, exp(sum(x)) * s)
                        AGREE(exp(-square(n / (2 + sin(sum(x))))), exp(-s / square(2 + sin(sum(x)))))
                            AGREE(vecdot(n, n), s) AGREE(matmul(n, n), s)
                                AGREE(matmul(reshape(n, {1, 2}), reshape(n, {1, 2}), {.transpose_b = true}), s)
                                    AGREE(norm2(x) * norm2(x, {0, 1}, true), s) AGREE(n * abs(n), s)
                                        AGREE(square(n + 2 * n), 9 * s) AGREE(squared_norm(n), s)}

TEST_CASE_METHOD(Rows, "a norm stays known through casts and moves", "[roots]"){
    AGREE(square(reshape(n, {2, 1})), s) AGREE(reshape(norm2(x), {1}) * norm2(x), s)
        AGREE(expand_dims(3 * n, 0) * expand_dims(n, 0), 3 * s) AGREE(cast(square(cast(n, float32)), float64), s, 1e-4)
            AGREE(square(select(n, 0, 0)), select(s, 0, 0))
                AGREE(square(concatenate({n, select(x, 0, 1)})), concatenate({s, square(select(x, 0, 1))}))
                    AGREE(square(where(constant({1, 0}) > 0, n, 0)), select(s, 0, 0))}

TEST_CASE_METHOD(Rows, "a distance from a target that is 0 is a square", "[roots]"){
    AGREE(squared_difference(n, 0), s) AGREE(square(graph.parameter("target", reals({0, 0})) - n), s)
        AGREE(mean_squared_error(n, zeros_like(n)), s / 2)}

TEST_CASE_METHOD(Rows, "a bound that a norm does not reach leaves its square smooth", "[roots]"){
    AGREE(square(minimum(4, n)), minimum(16, s)) AGREE(square(relu(n)), s) AGREE(square(clip(n, 0, 4)), minimum(16, s))
        AGREE(square(maximum(n, 0.5)), maximum(s, 0.25)) AGREE(square(relu(-n)), 0 * s)
            AGREE(huber_loss(n, zeros_like(n), 10), s / 4)}

TEST_CASE_METHOD(Rows, "other roots have smooth squares too", "[roots]"){
    AGREE(square(standard_deviation(x, 1)), variance(x, 1))
        AGREE(square(standard_deviation(x, 1, {.correction = 1})), variance(x, 1, {.correction = 1}))
            AGREE(square(euclidean_distance(x, 2 * x, 1)), s) AGREE(square(sqrt(s)), s)
                AGREE(square(sqrt(variance(x))), variance(x)) AGREE(square(pow(sum(pow(abs(x), 2), 1), 0.5)), s)
                    AGREE(pow(pow(sum(pow(x, 4), 1), 0.25), 4), pow(x, 4)) AGREE(square(abs(x)), s)
                        AGREE(square(norm2(n)), s) AGREE(square(norm2(stack({norm2(x), norm2(2 * x)}))), 5 * s)
                            AGREE(square(pool(reshape(x, {1, 2, 2}), PoolType::pnorm, {2})), s)
                                AGREE(pow(pool(reshape(x, {1, 2, 2}), PoolType::pnorm, {2}, {.p = 4}), 4), pow(x, 4))}

TEST_CASE_METHOD(Rows, "a norm and its square may lie on either side of a subgraph's edge", "[roots]") {
  const Variable always = sum(x) < 100;
  const auto branch = [&](const std::function<Variable()>& taken) {
    return cond(always, taken, [&] { return 2 * s; });
  };
  const auto block = [](const Variable& argument, const std::function<Variable(const Variable&)>& function) {
    return checkpoint([&](const Variables& in) { return Variables{function(in[0])}; }, {argument})[0];
  };
  const auto mapped = [](const Variable& rows, const std::function<Variable(const Variable&)>& function) {
    const ScanBody body = [&](const Variables&, const Variables& in) {
      return ScanResult{.outputs = {function(in[0])}};
    };
    return scan(body, {}, {rows}).outputs[0];
  };
  const auto once = [&](const std::function<Variable()>& function) {
    return while_loop([](const Variables& c) { return c[0] < 1; },
                      [&](const Variables& c) { return Variables{c[0] + 1, function()}; },
                      {graph.constant(Tensor::scalar(0.0)), constant({0, 0})})[1];
  };
  const Variable two = constant({2});
  const auto norm_of = [](const Variable& v) { return norm2(v, -1); };
  const auto square_of = [](const Variable& v) { return square(v); };
  AGREE(branch([&] { return pow(norm2(x, 1), two); }), s)
  AGREE(branch([&] { return n * n; }), s)
  AGREE(square(branch([&] { return norm2(x, 1); })), s)
  AGREE(block(n, square_of), s)
  AGREE(square(block(x, norm_of)), s)
  AGREE(mapped(x, [](const Variable& v) { return square(norm2(v)); }), s)
  AGREE(mapped(n, square_of), s)
  AGREE(square(mapped(x, norm_of)), s)
  AGREE(once([&] { return square(n); }), s)
  AGREE(square(once([&] { return norm2(x, 1); })), s)
  AGREE(square(vmap([&](const Variables& v) { return Variables{norm_of(v[0])}; }, {x})[0]), s)
}

TEST_CASE("a squared norm is smooth in every floating type", "[roots]") {
  const DType dtype = GENERATE(float32, float16, bfloat16);
  const Variable x = Graph().parameter("x", Tensor::zeros(dtype, {2}));
  const Variable n = norm2(x);
  for (const Variable& y :
       {square(n), pow(n, 2), 0.5 * n * n * 2, 2 * mean_squared_error(norm2(reshape(x, {2, 1}), 1), zeros_like(x))}) {
    CHECK(holds(hessian(y, x), {2, 0, 0, 2}));
    CHECK(holds(jacobian(grad(y, x), x, JacobianMode::forward), {2, 0, 0, 2}));
  }
}

TEST_CASE("a loaded or imported graph has smooth squares", "[roots]") {
  const ScratchFolder scratch;
  const Graph graph;
  const Variable x = graph.placeholder("x", float64, {"n"});
  graph.set_outputs({square(norm2(x)).named("y")});
  save(graph, scratch.path() + "/model.json");
  save_onnx(graph, scratch.path() + "/model.onnx");
  for (const Graph& loaded : {load(scratch.path() + "/model.json"), load_onnx(scratch.path() + "/model.onnx")}) {
    CHECK(close(eval(hessian(loaded["y"], loaded["x"]), {{loaded["x"], reals({0, 0})}}),
                Tensor({2, 2}, Reals{2, 0, 0, 2})));
  }
}

TEST_CASE("a norm itself keeps its derivative of 0, and its range", "[roots]") {
  const Graph graph;
  const Variable zero = graph.parameter("zero", reals({0, 0}));
  const Variable n = norm2(zero);
  CHECK(holds(hessian(n, zero), {0, 0, 0, 0}));
  CHECK(holds(hessian(3 * n + n * n * n + square(n), zero), {2, 0, 0, 2}));
  CHECK(holds(grad(grad(square(n), n), n), {2}));

  const Variable huge = graph.parameter("huge", reals({3e200, 4e200}));
  const Variable unit = graph.parameter("unit", Tensor::scalar(1e200));
  const Variable y = square(norm2(huge) / unit);
  CHECK(holds(y, {25}));
  CHECK(holds(grad(y, huge) * 1e200, {6, 8}));
  CHECK(holds(grad(y, unit) * 1e200, {-50}));
  CHECK(holds(grad(square(norm2(huge) * 1e-200), huge) * 1e200, {6, 8}));
}

TEST_CASE("the gradient of a squared norm does not compute the norm", "[roots]") {
  const Graph graph;
  const Variable x = graph.placeholder("x", float32, {8});
  const Variable n = norm2(x);
  CHECK_THAT(compile({x}, {grad(0.5 * n * n, x)}).describe_plan({x.type()}), !says("norm2"));
}

}  // namespace dodiff::testing
