#include <cmath>

#include "dodiff/io.hpp"
#include "dodiff/vmap.hpp"
#include "support/catch.hpp"
#include "transforms/helpers.hpp"

// Ops as a user writes them: with the public headers alone.
namespace dodiff::testing {
namespace {

// The running sum of x to a power, and the total. It has a kernel and a doDiff, and nothing else.
Variables running_power(const Variable& x) {
  static const OpDef& record = register_op({
      .name = "running_power",
      .outputs = 2,
      .attributes = {{"power", 2.0}},
      .infer = [](const InferContext& op) -> TensorTypes { return {op.type(0), {.dtype = op.dtype(0)}}; },
      .doDiff = [](const DiffContext& op) -> Gradients {
        const double power = op.attribute<double>("power");
        return {(cumsum(op.gradient(0), 0, {.reverse = true}) + op.gradient(1)) * power * pow(op.input(0), power - 1)};
      },
      .kernel = tensor_kernel([](const TensorCall& call) {
        double total = 0;
        auto* running = call.outputs[0].data<double>();
        for (const double value : call.inputs[0].values<double>()) {
          *running++ = total += std::pow(value, call.attribute<double>("power"));
        }
        *call.outputs[1].data<double>() = total;
      }),
  });
  return add_node(x.graph(), record.name, {x}, {{"power", 3}});
}

// Registers an op whose kernel is never run, and applies it.
Variable with_rules(OpDef record, const Variable& x) {
  record.infer = same_as_input;
  record.kernel = tensor_kernel([](const TensorCall&) {});
  return apply_op(register_op(std::move(record)).name, {x});
}

}  // namespace

TEST_CASE("a user's op with only a kernel and a doDiff works under every transform and in JSON", "[user]") {
  const Graph graph;
  const Variable x = graph.parameter("x", reals({1, 2}));
  const Variables results = running_power(x);
  CHECK(close(eval(results), {reals({1, 9}), Tensor::scalar(9.0)}));
  CHECK(check_gradients(results[0] * results[1], {x}, {}, {.order = 3}));
  CHECK(close(eval(jvp(results, {x}, {x})), {reals({3, 27}), Tensor::scalar(27.0)}));
  for (const JacobianMode mode : {JacobianMode::forward, JacobianMode::reverse}) {
    CHECK(close(eval(jacobian(results[0], x, mode)), reals({3, 0, 3, 12}).reshaped({2, 2})));
  }
  CHECK(close(eval(hessian(results[1], x)), reals({6, 0, 0, 12}).reshaped({2, 2})));

  const Variable rows = drawn(graph, {3, 2});
  const GraphFunction each = [](const Variables& row) { return running_power(row[0]); };
  const Variables mapped = vmap(each, {rows});
  CHECK(close(eval(mapped), eval(sample_by_sample(each, {rows}, 3))));
  CHECK(check_gradients(mapped[0], {rows}, {}, {.order = 2}));

  const Variable slopes = grad(mapped[1], rows).named("slopes");
  CHECK(same_bits(eval(from_json(to_json(graph))["slopes"]), eval(slopes)));
}

TEST_CASE("an op with only a decomposition is differentiated and batched through it", "[user]") {
  register_op(
      {.name = "gated_sum",
       .inputs = 2,
       .infer = [](const InferContext& op) -> TensorTypes { return {{.dtype = op.dtype(0)}}; },
       .decompose = [](const BuildContext& op) -> Variables { return {sum(op.input(0) * tanh(op.input(1)))}; }});
  const Graph graph;
  const GraphFunction function = [](const Variables& x) -> Variables {
    return {apply_op("gated_sum", {x[0], x[0]}) * apply_op("gated_sum", {x[0], exp(x[0])})};
  };
  const Variable rows = drawn(graph, {3, 2});
  const Variable y = function({rows})[0];
  CHECK(check_gradients(y, {rows}, {}, {.order = 2}));
  CHECK(close(eval(jvp({y}, {rows}, {rows})), {eval(sum(grad(y, rows) * rows))}));
  CHECK(close(eval(vmap(function, {rows})), eval(sample_by_sample(function, {rows}, 3))));
  CHECK(count_of(graph, "scan") == 0);
}

TEST_CASE("a missing or faulty rule is an error that names the op, and adds nothing", "[user]") {
  const Graph graph;
  const Variable x = graph.placeholder("x", float64, {2, 3});
  const auto refuses = [&](OpDef record, const std::string& cause) {
    const std::string name = record.name;
    const Variable y = sin(with_rules(std::move(record), x));
    const Variables before = graph.variables();
    CHECK_THROWS_WITH(grad(y, x), says("cannot differentiate " + name) && says(cause));
    CHECK_THROWS_WITH(jvp({y}, {x}, {x}), says(cause));
    CHECK(are_same(graph.variables(), before));
  };
  using Op = const DiffContext&;
  refuses({.name = "opaque"}, "no doDiff");
  refuses({.name = "too_many", .doDiff = [](Op op) { return Gradients(2, op.gradient()); }},
          "2 gradients for 1 inputs");
  refuses({.name = "narrowing", .doDiff = [](Op op) { return Gradients{cast(op.gradient(), float32)}; }}, "float32");
  refuses({.name = "turning", .doDiff = [](Op op) { return Gradients{transpose(op.gradient())}; }}, "[3, 2]");
  refuses({.name = "endless",
           .decompose = [](const BuildContext& op) { return add_node(op.graph(), "endless", op.inputs()); }},
          "without end");
  const OpDef overreaching{.name = "overreaching", .doDiff = [](Op op) { return Gradients{op.input(1)}; }};
  CHECK_THROWS_WITH(grad(with_rules(overreaching, x), x), says("has no input 1"));
  register_op({.name = "peeking",
               .infer = [](const InferContext& op) { return TensorTypes{op.type(1)}; },
               .kernel = tensor_kernel([](const TensorCall&) {})});
  CHECK_THROWS_WITH(apply_op("peeking", {x}), says("has no input 1"));
  register_op({.name = "circular", .infer = same_as_input, .decompose = [](const BuildContext& op) {
                 return add_node(op.graph(), "circular", op.inputs());
               }});
  CHECK_THROWS_WITH(run_op("circular", {reals({1})}), says("decomposition never ends"));
  register_op({.name = "blind", .infer = same_as_input, .view = [](const KernelContext&, const Layout&) {
                 return std::optional<Layout>();
               }});
  CHECK_THROWS_WITH(run_op("blind", {reals({1})}), says("blind") && says("no layout"));
  CHECK_NOTHROW(grad(stop_gradient(apply_op("opaque", {x})) * x, x));

  const auto drops_axis = [](const BatchContext& op) -> std::vector<Batched> { return {sum(op.input(0), 1)}; };
  const GraphFunction function = [&](const Variables& row) -> Variables {
    return {with_rules({.name = "flattening", .batch = drops_axis}, row[0])};
  };
  CHECK_THROWS_WITH(vmap(function, {x}), says("cannot batch flattening") && says("one sample has float64[3]"));
}

}  // namespace dodiff::testing
