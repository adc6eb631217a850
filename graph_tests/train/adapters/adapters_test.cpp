#include "dodiff/dodiff.hpp"
#include "support/catch.hpp"
#include "support/close.hpp"
#include "support/scratch.hpp"

namespace dodiff::testing {
namespace {

using Names = std::vector<std::string>;

Tensor drawn(const Sizes& shape, std::int64_t seed) { return Tensor::normal(float32, shape, seed, 0, 0.2); }

// Linear layers in each spelling. "tied.weight" is also read by a sum, and "twice.weight" by two layers.
struct Network {
  Network() {
    Variable h = tanh(layers::dense(x, "in", 32));
    h = tanh(matmul(h, graph.parameter("rows.weight", drawn({48, 32}, 1)), {.transpose_b = true}));
    h = tanh(matmul(h, transpose(graph.parameter("turned.weight", drawn({32, 48}, 2)))));
    h = linear(h, graph.parameter("fused.weight", drawn({32, 32}, 3)), graph.parameter("fused.bias", drawn({32}, 4)));
    const Variable twice = graph.parameter("twice.weight", drawn({32, 32}, 5));
    h = matmul(tanh(matmul(h, twice)), identity(twice));
    const Variable tied = graph.parameter("tied.weight", drawn({32, 32}, 6));
    y = matmul(h + sum(tied, 0), tied).named("y");
    graph.set_outputs({y});
  }

  void train(int steps) const {
    const Variable loss = mean(square(y - 1));
    const Function step = compile({x}, {loss}, Adam{.lr = 0.01}.minimize(loss));
    for (int count = 0; count < steps; ++count) step(rows);
  }
  Tensor result() const { return compile({x}, {y})(rows)[0]; }

  Graph graph;
  Variable x = graph.placeholder("x", float32, {"batch", 32});
  Variable y;
  Tensor rows = drawn({5, 32}, 7);
};

Names names_of(const Variables& variables) {
  Names names;
  for (const Variable& variable : variables) names.push_back(variable.name());
  return names;
}

bool near(const Tensor& a, const Tensor& b) {
  const Graph graph;
  return eval(max(abs(graph.constant(a) - graph.constant(b)))).item<double>() < 2e-5;
}

TEST_CASE("an adapter adds a scaled product of low rank, and keeps its layer's handle", "[adapters]") {
  const Graph graph;
  const Variable x = graph.placeholder("x", float32, {1, 2});
  const Variable y = matmul(x, graph.parameter("fc.weight", Tensor({2, 3}, std::vector<float>{1, 2, 3, 4, 5, 6})));
  const Variables adapter = add_adapters(graph, {"fc"}, {.rank = 1, .alpha = 0.5});
  REQUIRE(names_of(adapter) == Names{"fc.lora_A.weight", "fc.lora_B.weight"});
  CHECK(are_same(graph.parameters(), adapter));
  const Feeds feeds{{x, Tensor({1, 2}, std::vector<float>{1, 10})}};
  CHECK(eval(y, feeds).to_vector<float>() == std::vector<float>{41, 52, 63});
  adapter[0].set_value(Tensor({1, 2}, std::vector<float>{2, 1}));
  adapter[1].set_value(Tensor({3, 1}, std::vector<float>{1, 0, -1}));
  CHECK(eval(y, feeds).to_vector<float>() == std::vector<float>{47, 52, 57});
  CHECK(merge_adapters(graph) == 1);
  CHECK(graph["fc.weight"].value().to_vector<float>() == std::vector<float>{2, 2, 2, 4.5, 5, 5.5});
  CHECK(graph.variables().size() == 3);
}

TEST_CASE("trained adapters merge into any base, also after saving", "[adapters]") {
  const std::vector<std::optional<WeightFormat>> formats{{}, WeightFormat::bfloat16, WeightFormat::int4};
  for (const std::optional<WeightFormat>& format : formats) {
    CAPTURE(format ? static_cast<int>(*format) : -1);
    const Network network;
    Variables matrices = network.graph.parameters();
    std::erase_if(matrices, [](const Variable& weight) { return weight.rank() != 2; });
    if (format) narrow_weights(matrices, {.format = *format});
    const Tensor before = network.result();
    CHECK(add_adapters(network.graph, {"*"}, {.rank = 2, .dropout = 0.1}).size() == 12);
    CHECK(near(network.result(), before));
    network.train(5);
    const Tensor trained = network.result();
    CHECK(!near(trained, before));

    const Graph loaded = from_json(to_json(network.graph));
    for (const Graph& graph : {network.graph, loaded}) {
      CHECK(merge_adapters(graph) == 6);
      graph.verify();
      CHECK(near(compile({graph["x"]}, {graph["y"]})(network.rows)[0], trained));
      CHECK(graph.parameters().empty());
      CHECK(names_of(graph.variables(VariableKind::state)) == Names{"random_state"});
      CHECK(graph["turned.weight"].value().type() == TensorType{float32, {32, 48}});
      CHECK(!graph.contains("turned.weight/codes"));
      CHECK(merge_adapters(graph) == 0);
      CHECK(add_adapters(graph, {"*"}).size() >= 12);
    }
  }
}

TEST_CASE("the adapters of a half-precision model are float32", "[adapters]") {
  const Graph graph = with_floating_type(Network().graph, bfloat16);
  const Variables adapter = add_adapters(graph, {"rows"}, {.freeze_base = false});
  CHECK(adapter[0].type() == TensorType{float32, {8, 32}});
  CHECK(adapter[1].type() == TensorType{float32, {48, 8}});
  CHECK(graph["y"].dtype() == bfloat16);
  CHECK(merge_adapters(graph) == 1);
  CHECK(graph["rows.weight"].kind() == VariableKind::parameter);
  CHECK(graph["rows.weight"].dtype() == bfloat16);
}

TEST_CASE("adapters are saved and loaded apart from their base", "[adapters]") {
  const ScratchFolder folder;
  const Network first;
  const Variables trained = add_adapters(first.graph, {"in", "t*d"});
  first.train(3);
  save_weights(trained, folder.path("adapters.safetensors"));
  const Network second;
  CHECK(load_weights(add_adapters(second.graph, {"in", "t*d"}), folder.path("adapters.safetensors")).loaded.size() ==
        6);
  CHECK(near(second.result(), first.result()));
}

TEST_CASE("adapters that cannot be added are refused, and nothing changes", "[adapters]") {
  const Network network;
  add_adapters(network.graph, {"in"}, {.freeze_base = false});
  network.graph.parameter("tied.lora_B.weight", 1.0F);
  const std::string before = to_json(network.graph);
  CHECK_THROWS_WITH(add_adapters(network.graph, {"rows", "fuse"}), says("\"fuse\" matches no") && says("\"fused\"?"));
  CHECK_THROWS_WITH(add_adapters(network.graph, {"bias"}), says("no weight of a linear layer"));
  CHECK_THROWS_WITH(add_adapters(network.graph, {"rows", "in"}), says("\"in\" already has an adapter"));
  CHECK_THROWS_WITH(add_adapters(network.graph, {"rows", "tied"}), says("tied.lora_B.weight"));
  CHECK_THROWS_WITH(add_adapters(network.graph, {"rows"}, {.rank = 0}), says("rank"));
  CHECK_THROWS_WITH(add_adapters(network.graph, {"rows"}, {.dropout = 1}), says("dropout"));
  CHECK_THROWS_WITH(add_adapters(network.graph, {}), says("at least one pattern"));
  CHECK(to_json(network.graph) == before);
}

}  // namespace
}  // namespace dodiff::testing
