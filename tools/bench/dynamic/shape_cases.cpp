// Training steps on sizes that do not repeat, beside the same steps on one size in the middle of their range.
#include "cases.hpp"

namespace dodiff::tools {
namespace {

Contest message_passing() {
  const Graph graph;
  const Variable x = graph.placeholder("x", float32, {"nodes", 16});
  const Variable from = graph.placeholder("from", int64, {"edges"});
  const Variable to = graph.placeholder("to", int64, {"edges"});
  Variable h = relu(layers::dense(x, "in", 32));
  for (const std::string layer : {"a", "b", "c"}) {
    const Variable pair = concatenate({gather(h, from), gather(h, to)}, 1);
    const Variable received = scatter_add(zeros_like(h), to, relu(layers::dense(pair, layer + "/message", 32)));
    h = layers::layer_norm(h + layers::dense(received, layer + "/update", 32), layer + "/norm");
  }
  const Variable loss = mean(square(layers::dense(h, "out", 1)));
  const auto call = [step = compile({x, from, to}, {loss}, Adam{}.minimize(loss)), xs = Tensor::normal(float32, {200, 16}, 4),
                     ends = Tensor::uniform(float64, {601}, 5, 0, 100).cast(int64)](int nodes, int edges) {
    step(xs.rows(0, nodes), ends.rows(0, edges), ends.rows(1, edges + 1));
  };
  return {.ours =
              [call, n = 0]() mutable {
                ++n;
                call(100 + (n * 37 % 101), 200 + (n * 151 % 401));
              },
          .reference = [call] { call(150, 400); }};
}

}  // namespace

std::vector<DynamicCase> shape_cases() {
  const std::string known = "a size that it has seen";
  return {{"new_graph_sizes", known, message_passing}};
}

}  // namespace dodiff::tools
