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
  const auto call = [step = compile({x, from, to}, {loss}, Adam{}.minimize(loss)),
                     xs = Tensor::normal(float32, {200, 16}, 4),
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

// Each call takes the next of the batch sizes and lengths that lie around the middle ones.
Contest over_batches(const Variable& x, const Variable& loss, std::int64_t batch, std::int64_t length) {
  const std::int64_t features = x.shape()[2].size();
  const auto call = [step = compile({x}, {loss}, Adam{}.minimize(loss)), features,
                     all = Tensor::normal(float32, {4 * batch * length, features}, 6)](std::int64_t rows,
                                                                                       std::int64_t steps) {
    step(all.rows(0, rows * steps).reshaped({rows, steps, features}));
  };
  return {.ours =
              [=, n = std::int64_t{0}]() mutable {
                ++n;
                call((batch / 2) + (n * 7 % (batch + 1)), (length / 2) + (n * 37 % (length + 1)));
              },
          .reference = [=] { call(batch, length); }};
}

Contest transformer() {
  const Variable x = Graph().placeholder("x", float32, {"batch", "length", 64});
  Variable h = x;
  for (const std::string layer : {"a", "b"}) {
    const Variable normal = layers::layer_norm(h, layer + "/before");
    h += layers::multi_head_attention(normal, normal, layer + "/attention", {.heads = 4, .causal = true});
    h += layers::dense(gelu(layers::dense(layers::layer_norm(h, layer + "/after"), layer + "/up", 256)),
                       layer + "/down", 64);
  }
  return over_batches(x, mean(square(h)), 8, 46);
}

Contest recurrent() {
  const Variable x = Graph().placeholder("x", float32, {"time", "batch", 16});
  return over_batches(x, mean(square(layers::lstm(x, "lstm", 64).outputs)), 40, 16);
}

}  // namespace

std::vector<DynamicCase> shape_cases() {
  const std::string known = "a size that it has seen";
  return {{"new_graph_sizes", known, message_passing},
          {"new_transformer_sizes", known, transformer},
          {"new_lstm_sizes", known, recurrent}};
}

}  // namespace dodiff::tools
