#include "dodiff/dodiff.hpp"
#include "support/catch.hpp"
#include "support/close.hpp"
#include "support/scratch.hpp"

namespace dodiff::testing {
namespace {

using Names = std::vector<std::string>;

Names names_of(const Variables& variables) {
  Names names;
  for (const Variable& variable : variables) names.push_back(variable.name());
  return names;
}

struct Classifier {
  explicit Classifier(std::uint64_t seed) {
    graph.set_seed(seed);
    y = layers::dense(layers::batch_norm(layers::dense(x, "body", 3, {.frozen = true}), "norm"), "head", 2) * 2;
  }
  Tensor result() const { return eval(y, {{x, Tensor::uniform(float32, {4, 2}, 1)}}); }

  Graph graph;
  Variable x = graph.placeholder("x", float32, {4, 2});
  Variable y;
};

TEST_CASE("weights are found by whole parts of their names", "[weights]") {
  const Graph graph;
  const Names all{"model.layers.1.q_proj.weight", "model.layers.1.norm.weight", "model.layers.10.v_proj.weight",
                  "head/bias"};
  for (const std::string& name : all) graph.parameter(name, Tensor::zeros(float32, {2}));
  CHECK(names_of(parameters_in(graph, "model.layers.1")) == Names{all[0], all[1]});
  CHECK(names_of(parameters_in(graph, "head")) == Names{all[3]});
  CHECK_THROWS_WITH(parameters_in(graph, "layers"), says("starts with"));
  CHECK(names_of(find_parameters(graph, {"layers.1"})) == Names{all[0], all[1]});
  CHECK(names_of(find_parameters(graph, {"head.bias", "*_proj"})) == Names{all[0], all[2], all[3]});
  CHECK(names_of(find_parameters(graph, {"layers.*.n*r*"})) == Names{all[1]});
  for (const char* pattern : {"proj", "", "model.1", "norm*m"})
    CHECK_THROWS_WITH(find_parameters(graph, {"head", pattern}), says("matches no parameter"));
  CHECK_THROWS_WITH(find_weights(graph, {"qproj"}), says("did you mean \"q_proj\""));
  freeze(graph[all[0]]);
  CHECK(find_weights(graph, {"*_proj"}).size() == 2);
  CHECK(find_parameters(graph, {"*_proj"}).size() == 1);
}

TEST_CASE("weights, frozen ones and statistics are saved and loaded by name", "[weights]") {
  const ScratchFolder folder;
  const std::string path = folder.path("weights.safetensors");
  const Classifier trained(1);
  compile({trained.x}, {}, Adam{}.minimize(sum(square(trained.y - 1))))(Tensor::uniform(float32, {4, 2}, 2));
  for (const Graph& graph : {trained.graph, from_json(to_json(trained.graph))}) {
    save_weights(graph, path);
    const Classifier other(2);
    const Function stale = compile({other.x}, {other.y});
    CHECK(load_weights(other.graph, path).loaded == Names{"body/bias", "body/weights", "head/bias", "head/weights",
                                                          "norm/bias", "norm/mean", "norm/scale", "norm/variance"});
    CHECK(same_bits(other.result(), trained.result()));
    CHECK(other.graph["body/weights"].kind() == VariableKind::constant);
    CHECK_THROWS_WITH(stale(Tensor::zeros(float32, {4, 2})), says("compile it again"));
  }
}

TEST_CASE("missing, unexpected and unfit weights are reported", "[weights]") {
  const Classifier model(1);
  const Tensor before = model.result();
  NamedTensors tensors{{"head/bias", Tensor::full(bfloat16, {2}, 3)}, {"tail/bias", Tensor::zeros(float32, {2})}};
  CHECK_THROWS_WITH(load_weights(model.graph, tensors),
                    says("\"body/bias\"") && says("and 2 more") && says("\"tail/bias\""));
  CHECK_THROWS_WITH(load_weights(model.graph, tensors, {.allow_missing = true}), says("unexpected"));
  CHECK_THROWS_WITH(load_weights(model.graph, tensors, {.allow_unexpected = true}), says("missing"));
  const LoadWeightsOptions lenient{.allow_missing = true, .allow_unexpected = true};
  for (const Tensor& unfit : {Tensor::zeros(float32, {4}), Tensor::zeros(int32, {3})}) {
    tensors["norm/scale"] = unfit;
    CHECK_THROWS_WITH(load_weights(model.graph, tensors, lenient), says("\"norm/scale\"") && says("needs float32[3]"));
  }
  tensors["norm/scale"] = Tensor::full(float64, {3}, 1e39);
  CHECK_THROWS_WITH(load_weights(model.graph, tensors, lenient), says("too large for float32"));
  CHECK(same_bits(model.result(), before));

  tensors["norm/scale"] = Tensor::full(float32, {3}, 2);
  const WeightsReport report = load_weights(model.graph, tensors, lenient);
  CHECK(report.loaded == Names{"head/bias", "norm/scale"});
  CHECK(report.missing.size() == 6);
  CHECK(report.unexpected == Names{"tail/bias"});
  tensors["norm/scale"].data<float>()[0] = 9;
  CHECK(model.graph["norm/scale"].value().to_vector<float>() == std::vector<float>{2, 2, 2});
  CHECK(model.graph["head/bias"].value().to_vector<float>() == std::vector<float>{3, 3});
  CHECK_THROWS_WITH(save_weights({model.x}, "unwritten.safetensors"), says("stores no value"));
}

}  // namespace
}  // namespace dodiff::testing
