#include <cmath>

#include "dodiff/error.hpp"
#include "dodiff/vmap.hpp"
#include "support/catch.hpp"
#include "transforms/helpers.hpp"

namespace dodiff::testing {

TEST_CASE("grad adds up fan-out and sums over broadcast axes", "[grad]") {
  const Graph graph;
  const Variable column = graph.placeholder("column", float64, {"rows", "width"});
  const Variable row = graph.parameter("row", reals({10, 20, 30}));
  const Variable unrelated = graph.parameter("unrelated", reals({1}));
  const Variables gradients = grad(column * row + row, {column, row, unrelated});
  const Tensor ones_and_twos = reals({1, 2}).reshaped({2, 1});
  CHECK(close(eval(gradients, {{column, ones_and_twos}}),
              {reals({60, 60}).reshaped({2, 1}), reals({5, 5, 5}), reals({0})}));
  graph.verify();
}

TEST_CASE("grad takes intermediates, constants and duplicates, and gives each a variable of its own", "[grad]") {
  const Graph graph;
  const Variable x = graph.constant("x", reals({3}));
  const Variable squared = x * x;
  const Variable y = squared * x;
  const Variable cotangent = graph.constant("cotangent", reals({2}));
  const Variables gradients = grad(y, {x, squared, x, y}, cotangent);
  CHECK(close(eval(gradients), {reals({54}), reals({6}), reals({54}), reals({2})}));
  CHECK(!gradients[0].is_same(gradients[2]));
  CHECK(!gradients[3].is_same(cotangent));
  CHECK(close(eval(vjp({y, squared, y}, {x}, {cotangent, cotangent, cotangent})), {reals({120})}));
  CHECK(close(eval(jvp({y}, {x, squared}, {cotangent, cotangent})), {reals({60})}));
}

TEST_CASE("grad builds only what is asked for, and marks it with the forward op", "[grad]") {
  const Graph graph;
  const Variable w = drawn(graph, {3, 2});
  const Variable first = matmul(drawn(graph, {4, 5}), drawn(graph, {5, 3}));
  const int line = __LINE__ + 1;
  const Variable product = matmul(first, w);
  const Variable dw = grad(sin(product), w);
  CHECK(count_of(graph, "matmul") == 3);
  CHECK(count_of(graph, "sum_to") == 0);
  CHECK(graph.outputs().size() == 2);
  CHECK(dw.node().origin() == product.node());
  CHECK(dw.node().location().line == line);
  CHECK(grad(dw, w).node().origin() == product.node());
}

TEST_CASE("no gradient flows through stop_gradient, comparisons or integers", "[grad]") {
  const Graph graph;
  const Variable x = graph.parameter("x", reals({1.5, -2.5}));
  const Variable y = x * stop_gradient(x) + cast(x > 0, float64) + cast(cast(x, int32), float64) + floor(x);
  CHECK(close(eval(grad(y, x)), x.value()));
  CHECK(close(eval(jvp({y}, {x}, {ones_like(x)})), {x.value()}));
  CHECK(close(eval(grad(cast(x, float32), x)), reals({1, 1})));
}

TEST_CASE("every order works", "[grad]") {
  const Graph graph;
  const Variable x = graph.parameter("x", reals({0, 2}));
  Variable derivative = pow(x, 3);
  for (const Tensor& expected : {reals({0, 12}), reals({0, 12}), reals({6, 6}), reals({0, 0})}) {
    derivative = grad(derivative, x);
    CHECK(close(eval(derivative), expected));
  }
}

TEST_CASE("grad inside a lambda sees through captures", "[grad]") {
  const Graph graph;
  const Variable x = graph.parameter("x", reals({3}));
  const Variable squared = x * x;
  const Variable yes = graph.constant(Tensor::scalar(true));
  const auto in_branch = [&](const std::function<Variable()>& branch) { return cond(yes, branch, [&] { return -x; }); };
  CHECK(close(eval(in_branch([&] { return grad(squared * x, x); })), reals({27})));
  CHECK(close(eval(in_branch([&] { return grad(squared, x); })), reals({6})));
  CHECK(close(eval(in_branch([&] { return jvp({squared * x}, {x}, {x})[0]; })), reals({81})));
  const Variable nested = in_branch([&] {
    const Variable cubed = squared * x;
    return in_branch([&] { return reshape(hessian(cubed * x, x), 1); });
  });
  CHECK(close(eval(nested), reals({108})));
  CHECK(close(eval(grad(nested, x)), reals({72})));
  graph.verify();
}

TEST_CASE("grad follows an edit that makes a node read a later one", "[grad]") {
  const Graph graph;
  const Variable y = square(graph.constant(reals({0})));
  const Variable x = graph.parameter("x", reals({3}));
  y.node().replace_input(0, x * 2);
  CHECK(close(eval(grad(y, x)), reals({24})));
  CHECK(close(eval(jvp({y}, {x}, {x})), {reals({72})}));
}

TEST_CASE("a very deep graph is transformed without recursion", "[grad]") {
  const Graph graph;
  const auto deep = [](const Variables& x) {
    Variable y = x[0];
    for (int i = 0; i < 50'001; ++i) y = -y;
    return Variables{y};
  };
  const Variable x = graph.parameter("x", reals({3}));
  const Variable y = vmap(deep, {x})[0];
  CHECK(close(eval({grad(y, x), jvp({y}, {x}, {x})[0]}), {reals({-1}), reals({-3})}));
}

TEST_CASE("a derivative that makes no sense is refused, and adds nothing", "[grad]") {
  const Graph graph;
  const Variable x = graph.placeholder("x", float64, {3});
  const Variable counts = graph.placeholder("counts", int64, {3});
  const Variable narrow = graph.placeholder("narrow", float32, {3});
  const Variable longer = graph.placeholder("longer", float64, {4});
  const Variables before = graph.variables();
  CHECK_THROWS_WITH(grad(x, counts), says("grad: \"counts\" int64[3] must have a floating type"));
  CHECK_THROWS_WITH(grad(counts, x), says("\"counts\""));
  CHECK_THROWS_WITH(grad(x, x, narrow), says("must have the type of \"x\""));
  CHECK_THROWS_WITH(grad(x, x, longer), says("cannot be broadcast"));
  CHECK_THROWS_WITH(grad(x, Graph().placeholder("other", float64, {})), says("another graph"));
  CHECK_THROWS_WITH(grad(x, Variable()), says("never given a value"));
  CHECK_THROWS_WITH(vjp({x}, {x}, {}), says("as many cotangents"));
  CHECK_THROWS_WITH(jvp({x}, {x}, {x, x}), says("as many tangents"));
  CHECK_THROWS_WITH(hvp(x, {x}, {longer}), says("hvp"));
  CHECK_THROWS_WITH(jacobian(counts, x), says("jacobian"));
  CHECK(are_same(graph.variables(), before));
}

TEST_CASE("a Jacobian is the same in both modes, with any sizes", "[jacobian]") {
  const Graph graph;
  const Variable x = graph.placeholder("x", float64, {"n", 2});
  const Variable y = tanh(matmul(x, drawn(graph, {2, 3}))) * sum(x);
  const Variable reverse = jacobian(y, x, JacobianMode::reverse);
  const Variable forward = jacobian(y, x, JacobianMode::forward);
  CHECK(reverse.shape() == Shape{"n", 3, "n", 2});
  CHECK(forward.shape() == reverse.shape());
  CHECK(count_of(graph, "scan") == 0);
  const Variable row = grad(select(select(y, 0, 0), 0, 2), x);
  for (const std::int64_t n : {0, 1, 4}) {
    const Feeds feeds{{x, drawn({n, 2})}};
    CHECK(close(eval(forward, feeds), eval(reverse, feeds)));
    if (n > 0) CHECK(close(eval(select(select(reverse, 0, 0), 0, 2), feeds), eval(row, feeds)));
  }
  CHECK(close(eval(jacobian(y, drawn(graph, {1})), {{x, drawn({2, 2})}}), Tensor::zeros(float64, {2, 3, 1})));
  CHECK(check_gradients(reverse, {x}, {{x, drawn({2, 2})}}));
  graph.verify();
}

TEST_CASE("Hessians and their products agree", "[jacobian]") {
  const Graph graph;
  const Variable x = graph.parameter("x", reals({0, std::log(4)}));
  const Variable loss = logsumexp(x) - select(x, 0, 0);
  const Tensor expected = reals({0.16, -0.16, -0.16, 0.16}).reshaped({2, 2});
  CHECK(close(eval(hessian(loss, x)), expected));
  CHECK(close(eval(jacobian(jacobian(loss, x, JacobianMode::forward), x, JacobianMode::forward)), expected));
  CHECK(close(eval(hvp(loss, {x}, {graph.constant(reals({1, 3}))})), {reals({-0.32, 0.32})}));
}

TEST_CASE("every row of a Jacobian sees the forward pass's draws", "[jacobian]") {
  const Graph graph;
  const Variable x = graph.parameter("x", Tensor::full(float64, {32}, 1));
  const Variable y = dropout(x, 0.5);
  const Tensors values = eval({y, sum(jacobian(y, x), 0), sum(jacobian(y, x, JacobianMode::forward), 1)});
  CHECK(close(values[1], values[0]));
  CHECK(close(values[2], values[0]));
}

TEST_CASE("vmap equals a loop", "[vmap]") {
  const Graph graph;
  const Variable w = drawn(graph, {3, 3});
  const Variable x = graph.placeholder("x", float64, {"batch", "length", 3});
  const Variable picks = graph.placeholder("picks", int64, {"samples"});
  const GraphFunction function = [&](const Variables& sample) -> Variables {
    const Variable h = softmax(matmul(sample[0], w)) * sum(sample[0]);
    const Variable along_own_axis = apply_op("cumsum", {h}, {{"axis", sample[1]}});
    return {h, gather(h, sample[1], 1), reshape(h, -1), w, shape_of(h), along_own_axis, sample[1]};
  };
  const Variables mapped = vmap(function, {x, picks});
  CHECK(mapped[0].shape() == x.shape());
  const Feeds feeds{{x, drawn({3, 2, 3})}, {picks, Tensor({3}, Sizes{1, 0, -1})}};
  CHECK(close(eval(mapped, feeds), eval(sample_by_sample(function, {x, picks}, 3), feeds)));
  CHECK_THROWS_AS(eval(mapped[1], {feeds[0], {picks, Tensor({1}, Sizes{0})}}), Error);
  CHECK(eval(mapped[0], {{x, drawn({0, 2, 3})}}).shape() == Sizes{0, 2, 3});
  CHECK(are_same(graph.placeholders(), {x, picks}));
  graph.verify();
}

TEST_CASE("vmap takes any axes, and nests", "[vmap]") {
  const Graph graph;
  const Variable a = drawn(graph, {2, 3});
  const Variable b = drawn(graph, {3, 4});
  const GraphFunction dot = [](const Variables& v) -> Variables { return {sum(v[0] * v[1])}; };
  const GraphFunction column = [&](const Variables& v) { return vmap(dot, v, {.input_axes = {0, std::nullopt}}); };
  CHECK(close(eval(vmap(column, {a, b}, {.input_axes = {std::nullopt, -1}, .output_axis = 1})), {eval(matmul(a, b))}));

  const Variables before = graph.variables();
  CHECK_THROWS_WITH(vmap(dot, {a, b}), says("has 2 samples, but"));
  CHECK_THROWS_WITH(vmap(dot, {a, b}, {.input_axes = {0}}), says("as many axes"));
  CHECK_THROWS_WITH(vmap(dot, {a, b}, {.input_axes = {2, 0}}), says("has no axis 2"));
  CHECK_THROWS_WITH(vmap(dot, {a, b}, {.input_axes = {std::nullopt, std::nullopt}}), says("at least one"));
  CHECK_THROWS_WITH(vmap(dot, {a, b}, {.input_axes = {1, 0}}), says("multiply"));
  CHECK_THROWS_WITH(vmap(dot, {a, a}, {.output_axis = 1}), says("has no axis 1"));
  CHECK(are_same(graph.variables(), before));
}

TEST_CASE("draws under vmap differ by sample, and the gradient sees the same ones", "[vmap]") {
  const Graph graph;
  const Variable x = graph.parameter("x", Tensor::full(float64, {2, 64}, 1));
  const Variable y = vmap([](const Variables& v) -> Variables { return {dropout(v[0], 0.5)}; }, {x})[0];
  const Tensors values = eval({y, grad(y, x)});
  CHECK_FALSE(identical(values[0].rows(0, 1), values[0].rows(1, 2)));
  CHECK(close(values[1], values[0]));
}

TEST_CASE("draws differ by sample and by step, however vmap and loops nest", "[vmap]") {
  const Graph graph;
  const Variable x = graph.parameter("x", Tensor::zeros(float64, {3, 3}));
  const GraphFunction noisy = [&](const Variables& v) -> Variables {
    return {v[0] + random_uniform(graph, float64, {})};
  };
  using Map = std::function<GraphFunction(GraphFunction)>;
  const Map by_vmap = [](const GraphFunction& each) { return [each](const Variables& v) { return vmap(each, v); }; };
  const Map by_scan = [](const GraphFunction& each) {
    const ScanBody body = [each](const Variables&, const Variables& slices) {
      return ScanResult{.outputs = each(slices)};
    };
    return [body](const Variables& v) { return scan(body, {}, v).outputs; };
  };
  // A draw that vmap drops must not take the loop's index with it.
  const GraphFunction after_a_dropped_draw = [&](const Variables& row) {
    vmap([&](const Variables& v) { return noisy(v).empty() ? Variables() : v; }, row);
    return vmap(noisy, row);
  };
  for (const GraphFunction& nested :
       {by_vmap(by_vmap(noisy)), by_vmap(by_scan(noisy)), by_scan(by_vmap(noisy)), by_scan(after_a_dropped_draw)}) {
    CHECK(eval(unique(nested({x})[0]).values).element_count() == 9);
  }
  graph.verify();
}

TEST_CASE("every transform takes sizes that depend on data, and unknown ranks", "[grad]") {
  const Graph graph;
  const Variable x =
      graph.placeholder("x", float64, GENERATE(Shape{"n"}, Shape{Dim::unknown()}, Shape::unknown_rank()));
  const Feeds feeds{{x, reals({1, -2, 3})}};
  const Variable flat = reshape(x, -1);
  const Variable y = pow(boolean_mask(flat, flat > 0), 3);
  CHECK(close(eval(grad(y, x), feeds), reals({3, 0, 27})));
  CHECK(close(eval(jvp({y}, {x}, {x}), feeds), {reals({3, 81})}));
  for (const JacobianMode mode : {JacobianMode::reverse, JacobianMode::forward}) {
    CHECK(close(eval(jacobian(y, x, mode), feeds), reals({3, 0, 0, 0, 0, 27}).reshaped({2, 3})));
  }
  CHECK(close(eval(sum(hessian(y, x), 0), feeds), reals({6, 0, 18})));
  const GraphFunction scaled_total = [&](const Variables& v) -> Variables { return {sum(v[0] * y)}; };
  CHECK(close(eval(vmap(scaled_total, {x}), feeds), {reals({28, -56, 84})}));
}

TEST_CASE("per-sample gradients are each sample's own", "[vmap]") {
  const Graph graph;
  const Variables parameters{drawn(graph, {3, 4}), drawn(graph, {4}), drawn(graph, {4})};
  const Variables data{drawn(graph, {5, 3}), drawn(graph, {5})};
  const auto loss = [&](const Variables& sample) {
    return square(matmul(tanh(matmul(sample[0], parameters[0]) + parameters[1]), parameters[2]) - sample[1]);
  };
  const Variables gradients = per_sample_grad(loss, data, parameters);
  CHECK(count_of(graph, "scan") == 0);
  const GraphFunction one = [&](const Variables& sample) { return grad(loss(sample), parameters); };
  CHECK(close(eval(gradients), eval(sample_by_sample(one, data, 5))));
  CHECK(check_gradients(norm2(gradients[0], {1, 2}), parameters));
}

TEST_CASE("the gradient checker passes right gradients, in float64 and with draws held still", "[check]") {
  const Graph graph;
  const Variable x = graph.placeholder("x", float32, {"n"});
  const Variable h = tanh(x * 3);
  const Variable y = dropout(h, 0.5) * 1000 + x;
  const Variables before = graph.variables();
  const GradientCheck check =
      check_gradients(y, {x, h}, {{x, drawn({100}).cast(float32)}}, {.order = 2, .max_elements = 10});
  INFO(to_string(check));
  CHECK(check.passed);
  CHECK(check.checked == 40);
  CHECK(are_same(graph.variables(), before));
  CHECK_THROWS_WITH(check_gradients(y, {x}), says("\"x\""));
  CHECK_THROWS_WITH(check_gradients(y, {x}, {}, {.step = 0}), says("positive"));
}

TEST_CASE("the gradient checker passes over kinks, and names a wrong gradient", "[check]") {
  const Graph graph;
  const Variable x = graph.parameter("x", reals({0, 1, 2}));
  const GradientCheck at_kink = check_gradients(relu(x) + sqrt(x + 1), {x});
  CHECK((at_kink.passed && at_kink.checked == 2 && at_kink.skipped == 1));
  CHECK(check_gradients(floor(x), {x}).skipped == 3);
  CHECK(check_gradients(sqrt(x), {x}).skipped == 1);

  const GradientCheck wrong = check_gradients(x * stop_gradient(relu(x - 1.5)), {x});
  CHECK_FALSE(wrong);
  CHECK_THAT(to_string(wrong), says("order 1 by element 2 of \"x\""));
  const Variable held = stop_gradient(x);
  const GradientCheck wrong_later = check_gradients(square(held) + 2 * held * (x - held), {x}, {}, {.order = 2});
  CHECK((!wrong_later && wrong_later.order == 2));
}

TEST_CASE("a gradient check that compared nothing does not pass", "[check]") {
  const Graph graph;
  const Variable negative = graph.parameter("negative", reals({-1, -2}));
  const Variable zero = graph.parameter("zero", reals({0, 0}));
  const Variable empty = graph.parameter("empty", reals({}));
  CHECK_FALSE(check_gradients(log(negative), {negative}));
  CHECK_FALSE(check_gradients(negative, {}));
  CHECK_FALSE(check_gradients(sum(empty), {empty}));
  CHECK(check_gradients(sum(empty) + negative, {empty, negative}));
  CHECK_THROWS_WITH(check_gradients(negative, {negative}, {}, {.max_elements = 0}), says("max_elements"));

  const GradientCheck partial = check_gradients(negative + relu(zero), {negative, zero});
  CHECK((!partial && partial.inconclusive && partial.checked == 2));
  CHECK_THAT(to_string(partial), says("no derivative of order 1 by \"zero\""));
  const GradientCheck later = check_gradients(square(relu(zero)), {zero}, {}, {.order = 2});
  CHECK((!later && later.inconclusive && later.order == 2));

  // An infinity elsewhere in the result does not excuse a NaN gradient.
  const Variable spoilt = custom_gradient([](const Variables& in) { return in; },
                                          [](auto& in, auto&, auto&) { return Variables{sqrt(in[0])}; }, {negative})[0];
  const GradientCheck wrong = check_gradients(concatenate({spoilt, log(zero)}), {negative});
  CHECK((!wrong && !wrong.inconclusive));
}

TEST_CASE("the gradient checker tries no element twice", "[check]") {
  std::int64_t kinks_found = 0;
  for (int kink = 0; kink < 8; ++kink) {
    const Tensor values = Tensor::full(float64, {8}, 1);
    values.data<double>()[kink] = 0;
    const Variable x = Graph().parameter("x", values);
    kinks_found += check_gradients(relu(x), {x}, {}, {.max_elements = 7}).skipped > 0 ? 1 : 0;
  }
  CHECK(kinks_found == 7);
}

TEST_CASE("jvp passes through a block that hands its cotangent on unchanged", "[jvp]") {
  const Graph graph;
  const Variable x = graph.parameter("x", reals({1, 2}));
  const Variable y = checkpoint([](const Variables& in) { return Variables{in[0] + 1}; }, {x})[0];
  CHECK(close(eval(jvp({y}, {x}, {x})[0]), reals({1, 2})));
}

}  // namespace dodiff::testing
