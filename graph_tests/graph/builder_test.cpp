#include <algorithm>
#include <stdexcept>

#include "dodiff/error.hpp"
#include "dodiff/eval.hpp"
#include "dodiff/op.hpp"
#include "dodiff/ops/activations.hpp"
#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/creation.hpp"
#include "dodiff/ops/math.hpp"
#include "dodiff/ops/matmul.hpp"
#include "dodiff/ops/random.hpp"
#include "dodiff/ops/reductions.hpp"
#include "dodiff/ops/shape.hpp"
#include "graph/builder.hpp"
#include "support/catch.hpp"
#include "support/close.hpp"
#include "support/tensors.hpp"

namespace dodiff::testing {

TEST_CASE("a graph lists its variables by kind and finds them by name", "[builder]") {
  const Graph graph;
  const Variable x = graph.placeholder("x", float64, {"batch", 2});
  const Variable weights = graph.parameter("weights", reals({1, 2}));
  const Variable count = graph.state("count", Tensor::scalar(0));
  const Variable shift = graph.constant("shift", reals({3, 4}));
  const Variable y = (x * weights + shift).named("y");

  CHECK(y.type() == TensorType{float64, {"batch", 2}});
  CHECK(are_same(graph.placeholders(), {x}));
  CHECK(are_same(graph.parameters(), {weights}));
  CHECK(are_same(graph.variables(VariableKind::state), {count}));
  CHECK(are_same(graph.variables(VariableKind::constant), {shift}));
  CHECK(are_same(graph.outputs(), {y}));
  CHECK(graph["y"].is_same(y));
  CHECK(graph.nodes().size() == 2);
  CHECK(dependencies({y}).size() == 5);
  CHECK_THROWS_WITH(graph["wieghts"], says("did you mean \"weights\""));
  graph.set_outputs({x, y});
  CHECK(are_same(graph.outputs(), {x, y}));
  graph.verify();
}

TEST_CASE("names are unique, and scopes nest", "[builder]") {
  const Graph graph;
  const Variable x = graph.placeholder("x", float32, {2});
  {
    const NameScope outer = graph.scope("model");
    const NameScope inner = graph.scope("dense");
    CHECK(graph.parameter("w", reals({1})).name() == "model/dense/w");
    CHECK(relu(x).name().starts_with("model/dense/relu"));
    CHECK(relu(x).named("x").name() == "model/dense/x");
  }
  CHECK(relu(x).name().starts_with("relu"));
  CHECK_THROWS_WITH(graph.placeholder("x", float32, {}), says("already has a variable named \"x\""));
  CHECK_THROWS_WITH(relu(x).named("x"), says("already has"));
  CHECK_THROWS_WITH(x.named(""), says("empty name"));

  // The name that the next node would get is taken.
  x.named("exp_" + std::to_string(graph.variables().size()));
  CHECK(exp(x).name() != x.name());
  CHECK_FALSE(graph.contains("x"));
  graph.verify();
}

TEST_CASE("stored values are copied in and out", "[builder]") {
  const Graph graph;
  const Tensor initial = reals({1, 2});
  const Variable w = graph.parameter("w", initial);
  const Variable c = graph.constant(initial);
  initial.data<double>()[0] = 9;
  w.value().data<double>()[1] = 9;
  CHECK(same_bits(w.value(), reals({1, 2})));
  CHECK(same_bits(c.value(), reals({1, 2})));
  w.set_value(reals({5, 6}));
  CHECK(same_bits(eval(w + c), reals({6, 8})));
  CHECK_THROWS_WITH(w.set_value(reals({1})), says("cannot be set to a tensor of type float64[1]"));
  CHECK_THROWS_WITH(c.set_value(initial), says("only a parameter or state"));
  CHECK_THROWS_WITH((w + c).value(), says("use eval"));
}

TEST_CASE("a mistake names the op and its inputs, and leaves the graph as it was", "[builder]") {
  const Graph graph;
  const Variable x = graph.placeholder("x", float32, {"batch", 784});
  const Variable w = graph.placeholder("w", float32, {748, 64});
  const Variable counts = graph.placeholder("counts", int32, {3});
  const Variable stranger = Graph().placeholder("stranger", float32, {});
  const Variables before = graph.variables();

  CHECK_THROWS_WITH(matmul(x, w),
                    says("matmul") && says("\"x\" float32[batch, 784]") && says("\"w\" float32[748, 64]"));
  CHECK_THROWS_WITH(x + counts, says("must have the same type"));
  CHECK_THROWS_WITH(x + stranger, says("belongs to another graph"));
  CHECK_THROWS_WITH(matmul(x, Variable()), says("never given a value"));
  CHECK_THROWS_WITH(counts * 0.5, says("cannot hold the number 0.5"));
  CHECK_THROWS_WITH(reshape(w, {"length", 2}), says("no placeholder has a dimension named \"length\""));
  CHECK_THROWS_WITH(broadcast_to(w, {"batch", 2}), says("cannot broadcast"));
  CHECK_THROWS_WITH(apply_op("relu7", {x}), says("unknown op \"relu7\"; did you mean"));
  CHECK_THROWS_WITH(apply_op("relu6", {x, x}), says("number of inputs must be 1, not 2"));
  CHECK_THROWS_WITH(apply_op("relu6", {x}, {{"cutof", 1}}), says("did you mean \"cutoff\""));
  CHECK_THROWS_WITH(apply_op("relu6", {x}, {{"cutoff", "low"}}), says("must be a real"));
  CHECK_THROWS_WITH(apply_op("reshape", {x}), says("\"shape\" (a list of integers) is required"));
  CHECK_THROWS_WITH(graph.placeholder("y", float32, {-1, 3}), says("negative size"));
  CHECK_THROWS_WITH(graph.parameter("random_state", reals({1})), says("is kept for"));
  CHECK(are_same(graph.variables(), before));
  graph.verify();
}

TEST_CASE("a mistake leaves no constant behind for a plain number", "[builder]") {
  const Graph graph;
  const Variable counts = graph.placeholder("counts", int32, {3});
  CHECK_THROWS_WITH(atan2(counts, 1), says("floating"));
  CHECK(are_same(graph.variables(), {counts}));
}

TEST_CASE("named sizes flow through shapes, and are read from the variables that have them", "[builder]") {
  const Graph graph;
  const Variable x = graph.placeholder("x", float64, {"batch", 3});
  const Variable doubled = concatenate({x, x});
  CHECK(to_string(doubled.shape()) == "[2*batch, 3]");
  const Variable ones = full(graph, float64, {Dim("batch") * 3 + 1}, 1);
  CHECK(reshape(doubled, {"batch", -1}).shape() == Shape{"batch", 6});
  CHECK(eval(sum(ones), {{x, Tensor::zeros(float64, {4, 3})}}).item<double>() == 13);

  const Variable sizes = graph.placeholder("sizes", int64, {"rank"});
  CHECK_FALSE(reshape(x, sizes).shape().has_rank());
  CHECK_THROWS_AS(relu(reshape(x, sizes)).rank(), NotYetKnown);
  graph.verify();
}

TEST_CASE("a node shows its op, inputs, attributes and line, and can be copied", "[node]") {
  const Graph graph;
  const Variable x = graph.placeholder("x", float32, {2, 3});
  const int line = __LINE__ + 1;
  const Node node = relu6(x, 1.5).node();
  CHECK(node.op().name == "relu6");
  CHECK(are_same(node.inputs(), {x}));
  CHECK(node.attributes() == Attributes{{"cutoff", 1.5}});
  CHECK(node.location().line == line);
  CHECK_FALSE(node.origin());
  CHECK_THROWS_WITH(x.node(), says("which no node computes"));

  const Node copy = node.copy();
  CHECK(copy.name() != node.name());
  CHECK(are_same(copy.inputs(), node.inputs()));
  CHECK(copy.attributes() == node.attributes());

  const Variable axes = graph.placeholder("axes", int64, {1});
  CHECK(sum(x, axes).node().copy().attributes().at("axes").as<Variable>().is_same(axes));
}

TEST_CASE("replacing an input infers what follows again, or changes nothing", "[node]") {
  const Graph graph;
  const Variable x = graph.constant("x", reals({1, 2}));
  const Variable squared = square(x);
  const Variable y = squared + graph.constant(Tensor::full(float64, {2, 2}, 1));
  const Variable z = -squared;
  CHECK(same_bits(eval(z), reals({-1, -4})));

  CHECK_THROWS_WITH(squared.node().replace_input(0, z), says("would depend on its own result"));
  CHECK_THROWS_WITH(squared.node().replace_input(0, graph.constant(reals({1, 2, 3}))), says(y.name()));
  CHECK_THROWS_WITH(squared.node().replace_input(1, x), says("no input 1"));
  CHECK(are_same(squared.node().inputs(), {x}));
  CHECK(squared.shape() == Shape{2});
  graph.verify();

  const Variable later = sum(x);
  squared.node().replace_input(0, later);
  CHECK(z.shape() == Shape());
  CHECK(eval(z).item<double>() == -9);
  const std::vector<Node> nodes = graph.nodes();
  CHECK(std::ranges::find(nodes, later.node()) < std::ranges::find(nodes, squared.node()));
  graph.verify();
}

TEST_CASE("a traced lambda becomes a closed subgraph whose captures are inputs", "[subgraph]") {
  const Graph graph;
  const Variable w = graph.parameter("w", reals({2, 3}));
  const Variable unused = graph.parameter("unused", reals({1}));
  Variable escaped;
  const Closure closure = trace_subgraph(graph, {w.type()}, [&](const Variables& arguments) {
    escaped = exp(unused);
    return Variables{arguments[0] * w + 1};
  });
  CHECK(are_same(closure.captures, {w}));
  CHECK(closure.subgraph.inputs().size() == 2);
  CHECK(graph.nodes().empty());
  CHECK_THROWS_WITH(exp(escaped), says("used after it"));
  CHECK_THROWS_WITH(w + escaped, says("used after it"));
  CHECK(same_bits(eval(closure.subgraph(graph, {w, w})), {reals({5, 10})}));
  CHECK_THROWS_WITH(closure.subgraph(graph, {w}), says("takes 2 inputs"));

  const auto same = [](const Variables& arguments) { return arguments; };
  CHECK_THROWS_WITH(trace_subgraph(graph, {{float32, {-1, 3}}}, same), says("negative size"));
  const auto throws = [](const Variables&) -> Variables { throw std::logic_error("from the lambda"); };
  CHECK_THROWS_AS(trace_subgraph(graph, {}, throws), std::logic_error);
  CHECK(exp(w).graph() == graph);
  graph.verify();
}

TEST_CASE("a transaction takes back what was added, or what is not needed", "[builder]") {
  const Graph graph;
  const Variable x = graph.placeholder("x", float32, {});
  Variable dropped;
  {
    const Transaction transaction(Access::data(graph));
    dropped = (x + 1).named("dropped");
  }
  CHECK(are_same(graph.variables(), {x}));
  CHECK_THROWS_WITH(dropped.shape(), says("\"dropped\" has been removed"));

  Transaction transaction(Access::data(graph));
  const Variable kept = exp(x).named("dropped");
  CHECK(kept.id() > dropped.id());
  dropped = kept * 2;
  transaction.keep({kept});
  CHECK(are_same(graph.variables(), {x, kept}));
  graph.verify();
}

TEST_CASE("eval forgets a parameter that a transaction takes back", "[builder]") {
  const Graph graph;
  const Variable kept = graph.parameter("kept", reals({1}));
  {
    const Transaction transaction(Access::data(graph));
    CHECK(same_bits(eval(kept + graph.parameter("dropped", reals({2}))), reals({3})));
  }
  kept.set_value(reals({5}));
  CHECK(same_bits(eval(kept), reals({5})));
}

TEST_CASE("the verifier names what is broken", "[verifier]") {
  const Graph graph;
  const Variable x = graph.placeholder("x", float32, {2});
  const Variable y = exp(x).named("y");
  GraphData& data = Access::data(graph);
  SECTION("a wrong type") {
    data.variables[y.id()].replace_facts(Shared(Facts{.type = {float32, {3}}}));
    CHECK_THROWS_WITH(graph.verify(), says("exp \"y\": its result is noted as float32[3]"));
  }
  SECTION("a missing input") {
    erase_variable(data, x.id());
    CHECK_THROWS_WITH(graph.verify(), says("\"x\", which was removed"));
  }
  SECTION("a cycle") {
    data.nodes[0].inputs[0] = y.id();
    CHECK_THROWS_WITH(graph.verify(), says("its own result"));
  }
}

TEST_CASE("a very deep graph is built, walked and freed without recursion", "[builder]") {
  const Graph graph;
  Variable y = graph.placeholder("x", float32, {});
  for (int i = 0; i < 200'000; ++i) y = -y;
  CHECK(dependencies({y}).size() == 200'001);
  graph.verify();
}

TEST_CASE("ops are found by each of their names, and checked without running", "[registry]") {
  const OpDef& op = op_named("relu6");
  CHECK(&op_for_tensorflow("Relu6") == &op);
  CHECK(op_for_onnx("LRN").name == "lrn");
  CHECK(op_for_onnx("AveragePool").name == "pool");
  CHECK(op_for_tensorflow("MaxPool3D").name == "pool");
  CHECK(op_named("squared_difference").inputs.least == 2);
  CHECK(op.is_differentiable());
  CHECK_FALSE(op_named("shape_of").is_differentiable());
  CHECK(std::ranges::is_sorted(registered_ops(), {}, &OpDef::name));
  CHECK_FALSE(has_op("Relu6"));
  CHECK_THROWS_WITH(op_for_onnx("Matmul"), says("did you mean \"MatMul\""));
  CHECK(infer_op("norm2", {{float32, {"n", 3}}}, {{"axes", 1}}) == TensorTypes{{float32, {"n"}}});
  CHECK_THROWS_WITH(infer_op("norm2", {{float32, {3}}}, {{"axes", 1}}), says("norm2") && says("axis 1"));
  CHECK_THROWS_WITH(infer_op("sum", {{float32, {-1, 3}}}), says("an input has a negative size"));
}

TEST_CASE("an incomplete op record is refused", "[registry]") {
  const auto decompose = [](const BuildContext& op) { return op.inputs(); };
  CHECK_THROWS_WITH(register_op({}), says("needs a name"));
  CHECK_THROWS_WITH(register_op({.name = "lacking"}), says("no shape rule"));
  CHECK_THROWS_WITH(register_op({.name = "lacking", .infer = same_as_input}), says("no kernel"));
  CHECK_THROWS_WITH(register_op({.name = "relu", .infer = same_as_input, .decompose = decompose}), says("already"));
  CHECK_THROWS_WITH(
      register_op(
          {.name = "lacking", .attributes = {{"a", 1}, {"a", 2}}, .infer = same_as_input, .decompose = decompose}),
      says("twice"));
  const auto same_layout = [](const KernelContext&, const Layout& input) { return std::optional(input); };
  CHECK_THROWS_WITH(register_op({.name = "lacking", .inputs = 0, .infer = same_as_input, .view = same_layout}),
                    says("needs an input"));
  CHECK_FALSE(has_op("lacking"));
}

}  // namespace dodiff::testing
