#include "dodiff/compile.hpp"
#include "dodiff/io.hpp"
#include "support/catch.hpp"
#include "support/scratch.hpp"
#include "transforms/random_graph.hpp"
#include "transforms/sparsity/checks.hpp"

namespace dodiff::testing {
namespace {

// A band, a dense row and a dense column.
Variable bordered_band(const Variable& x) {
  const std::int64_t size = x.shape()[0].size();
  return concatenate({sin(slice(x, 1, size)) * slice(x, 0, size - 1) * select(x, 0, 0), sum(square(x), 0, true)});
}

}  // namespace

TEST_CASE("a sparse Jacobian equals the dense one in every mode", "[sparse]") {
  const Graph g;
  const Variable x = drawn(g, {30});
  const Variable y = bordered_band(x);
  for (const JacobianMode mode : {JacobianMode::automatic, JacobianMode::forward, JacobianMode::reverse}) {
    const SparseDerivative sparse = sparse_jacobian(y, x, mode);
    CHECK(equals_dense(sparse, jacobian(y, x)));
    CHECK(sparse.colors == (mode == JacobianMode::automatic ? 4 : 30));
  }
  g.verify();
}

TEST_CASE("rows and columns go through the variables in order", "[sparse]") {
  const Graph g;
  const Variable a = drawn(g, {2, 2});
  const Variable b = drawn(g, {});
  const Variable unused = drawn(g, {2});
  const Variable none = drawn(g, {0});
  const Variables ys{a * b, none, sum(a, 1), b};
  const SparsityPattern pattern = jacobian_sparsity(ys, {b, unused, none, a});
  CHECK(picture(pattern) == "x..x... x...x.. x....x. x.....x ...xx.. .....xx x......");
  CHECK(pattern.column_starts.to_vector<int>() == std::vector{0, 5, 5, 5, 7, 9, 11, 13});
  CHECK(pattern.column_indices().to_vector<int>() == std::vector{0, 0, 0, 0, 0, 3, 3, 4, 4, 5, 5, 6, 6});
  CHECK(matches_dense(ys, {b, unused, none, a}));
  CHECK(matches_dense({b}, {unused}));

  const Variable later = exp(a);
  CHECK(matches_dense({later * transpose(a)}, {a, later}));
  CHECK(matches_dense({a * b}, {a, b, a}));
}

TEST_CASE("the values have a type that holds those of the xs", "[sparse]") {
  const Graph g;
  const Variable narrow = g.parameter("narrow", reals({1, 2}).cast(bfloat16));
  const Variable single = g.parameter("single", reals({3, 4}).cast(float32));
  const Variable y = cast(narrow, float32) * single;
  CHECK(same_bits(eval(sparse_jacobian(y, narrow).values), reals({3, 4}).cast(bfloat16)));
  for (const JacobianMode mode : {JacobianMode::forward, JacobianMode::reverse}) {
    CHECK(same_bits(eval(sparse_jacobian(y, {narrow, single}, mode).values), reals({3, 4, 1, 2}).cast(float32)));
  }
}

TEST_CASE("the Hessian of a Lagrangian comes whole or as a triangle", "[sparse]") {
  const Graph g;
  const Variable x = drawn(g, {12});
  const Variable cost = sum(exp(x));
  const Variable constraints = bordered_band(x);
  const Variable scale = drawn(g, {});
  const Variable multipliers = drawn(g, {12});
  const Variable dense = hessian(scale * cost + sum(multipliers * constraints), x);
  const Variable below = expand_dims(arange(g, 12), 1) - arange(g, 12);
  const auto sparse = [&](HessianPart part) {
    return sparse_hessian({cost, constraints}, x, {scale, multipliers}, part);
  };
  CHECK(equals_dense(sparse(HessianPart::whole), dense));
  CHECK(equals_dense(sparse(HessianPart::lower), where(below >= 0, dense, 0)));
  CHECK(equals_dense(sparse(HessianPart::upper), where(below <= 0, dense, 0)));
  CHECK(sparse(HessianPart::whole).colors == 4);
  CHECK(picture(sparse(HessianPart::whole).pattern) == picture(hessian_sparsity({cost, constraints}, x)));
}

TEST_CASE("sparse values are compiled, saved and differentiated again", "[sparse]") {
  const Graph g;
  const Variable x = g.placeholder("x", float64, {8});
  const Tensor value = drawn(Sizes{8});
  const Variable y = bordered_band(x);
  const Variable values = concatenate({sparse_jacobian(y, x).values, sparse_hessian(y, x).values}).named("values");
  const Tensor expected = eval(values, {{x, value}});
  CHECK(close(compile({x}, {values})(value)[0], expected));
  CHECK(check_gradients(values, {x}, {{x, value}}).passed);
  CHECK(matches_dense({values}, {x}, {{x, value}}));

  const ScratchFolder folder;
  save(g, folder.path("sparse.json"));
  const Graph loaded = load(folder.path("sparse.json"));
  CHECK(same_bits(eval(loaded["values"], {{loaded["x"], value}}), expected));
}

TEST_CASE("a sparse Jacobian can be taken inside a loop", "[sparse]") {
  const Graph g;
  const Variable w = drawn(g, {3});
  const Variable rows = drawn(g, {2, 3});
  const ScanBody body = [&](const Variables&, const Variables& in) {
    const Variable y = sin(in[0] * w);
    return ScanResult{.outputs = {to_dense(sparse_jacobian(y, {in[0], w})), dense_jacobian({y}, {in[0], w})}};
  };
  const Tensors results = eval(scan(body, {}, {rows}).outputs);
  CHECK(close(results[0], results[1]));
}

TEST_CASE("reverse mode serves an op whose gradient has no derivative", "[sparse]") {
  const auto copy = tensor_kernel([](const TensorCall& call) {
    std::ranges::copy(call.inputs[0].values<double>(), call.outputs[0].data<double>());
  });
  register_op({.name = "first_order_bp", .traits = Trait::elementwise, .infer = same_as_input, .kernel = copy});
  register_op(
      {.name = "first_order",
       .infer = same_as_input,
       .doDiff = [](const DiffContext& op) -> Gradients { return {apply_op("first_order_bp", {op.gradient()})}; },
       .kernel = copy});
  const Graph g;
  const Variable x = drawn(g, {});
  const Variable y = apply_op("first_order", {x * drawn(g, {5})});
  CHECK(equals_dense(sparse_jacobian(y, x), dense_jacobian({y}, {x})));
  CHECK_THROWS_WITH(sparse_jacobian(y, x, JacobianMode::forward), says("first_order_bp"));
}

TEST_CASE("sparse derivatives refuse bad arguments and add nothing", "[sparse]") {
  const Graph g;
  const Variable x = drawn(g, {3});
  const Variable y = square(x);
  const Variable named = g.placeholder("named", float64, {"n"});
  const Variable count = g.placeholder("count", int64, {3});
  const Variable huge = g.placeholder("huge", float64, {50'000});
  const Variable all = huge * sum(huge);
  const Variable beyond = g.placeholder("beyond", float32, {1 << 16, 1 << 16});
  const Variable wrong = drawn(g, {2});
  const std::size_t nodes = g.nodes().size();
  CHECK_THROWS_WITH(sparse_jacobian(named, x), says("sparse_jacobian") && says("static shape"));
  CHECK_THROWS_WITH(sparse_hessian(y, count), says("floating"));
  CHECK_THROWS_WITH(jacobian_sparsity(y, Variables()), says("at least one"));
  CHECK_THROWS_WITH(jacobian_sparsity(y, drawn(Graph(), {3})), says("another graph"));
  CHECK_THROWS_WITH(sparse_hessian(y, x, {x, x}), says("as many multipliers"));
  CHECK_THROWS_WITH(sparse_hessian(y, x, y), says("depends on the xs"));
  CHECK_THROWS_WITH(sparse_hessian(y, x, wrong), says("cannot be broadcast"));
  CHECK_THROWS_WITH(sparse_jacobian(all, huge), says("2500000000 entries"));
  CHECK_THROWS_WITH(sparse_jacobian(y, beyond), says("4294967296 columns"));
  CHECK_THROWS_WITH(hessian_sparsity(y, x).contains(3, 0), says("no entry (3, 0)"));
  CHECK_THROWS_WITH(to_dense({.pattern = jacobian_sparsity(y, x), .values = wrong}), says("3 entries"));
  CHECK(g.nodes().size() == nodes);
}

TEST_CASE("sparse derivatives of random graphs equal the dense ones", "[sparse][random]") {
  int checked = 0;
  for (std::uint64_t seed = 0; checked < 25; ++seed) {
    const RandomGraph function(seed);
    if (function.is_large()) continue;
    INFO("seed " << seed);
    const Graph g;
    Variables xs;
    for (std::size_t i = 0; i < function.input_count(); ++i) xs.push_back(g.parameter("", function.value(i)));
    CHECK(matches_dense(function(xs), xs));
    ++checked;
  }
}

}  // namespace dodiff::testing
