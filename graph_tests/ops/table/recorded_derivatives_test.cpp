#include <algorithm>
#include <fstream>
#include <nlohmann/json.hpp>

#include "dodiff/compile.hpp"
#include "dodiff/grad.hpp"
#include "dodiff/op.hpp"
#include "support/catch.hpp"
#include "support/close.hpp"
#include "support/paths.hpp"

// Values, gradients and second derivatives against those that PyTorch computed in float64.
namespace dodiff::testing {
namespace {

using nlohmann::json;

Tensor tensor_from(const json& entry, DType dtype) {
  return Tensor(entry.at("shape").get<Sizes>(), entry.at("data").get<std::vector<double>>()).cast(dtype);
}

Attribute attribute_from(const json& value) {
  if (value.is_boolean()) return value.get<bool>();
  if (value.is_number_integer()) return value.get<std::int64_t>();
  if (value.is_number()) return value.get<double>();
  if (value.is_string()) return value.get<std::string>();
  return value.get<Sizes>();
}

void check_case(const json& entry, DType dtype, bool optimize) {
  const Graph graph;
  Variables inputs;
  std::vector<Tensor> values;
  for (const auto& [name, value] : entry.at("given").items()) {
    values.push_back(tensor_from(value, dtype));
    inputs.push_back(graph.placeholder(name, dtype, values.back().shape()));
  }
  Attributes attributes;
  for (const auto& [name, value] : entry.at("attrs").items()) attributes.emplace(name, attribute_from(value));
  Variables operands{graph["x"]};
  if (graph.contains("z")) operands.push_back(graph["z"]);

  const auto op = entry.at("op").get<std::string>();
  const Variable y = apply_op(op, operands, attributes).named("y");
  const Variables gradients = grad(y, operands, graph["g"]);
  CHECK(std::ranges::any_of(graph.nodes(), [&](const Node& node) { return node.op().name == op + "_bp"; }));
  const Variables second = grad(gradients[0], {graph["x"], graph["g"]}, graph["v"]);
  const std::map<std::string, Variable> results{
      {"y", y}, {"x_grad", gradients.front()}, {"z_grad", gradients.back()}, {"hvp", second[0]}, {"jvp", second[1]}};

  Variables outputs;
  for (const auto& [name, value] : entry.at("expected").items()) outputs.push_back(results.at(name));
  const Results actual = compile(inputs, outputs, {}, {.optimize = optimize})(values);
  std::size_t index = 0;
  for (const auto& [name, value] : entry.at("expected").items()) {
    INFO(name);
    CHECK(close(actual[index++], tensor_from(value, dtype), dtype == float64 ? 1e-11 : 2e-5));
  }
}

}  // namespace

TEST_CASE("lrn, norm2, pool, relu6 and squared_difference give the recorded values and derivatives") {
  const json cases = json::parse(std::ifstream(source_path("graph_tests/ops/recorded_derivatives.json")));
  REQUIRE_FALSE(cases.empty());
  for (const json& entry : cases) {
    for (const DType dtype : {float64, float32}) {
      for (const bool optimize : {false, true}) {
        INFO(entry.at("op") << entry.at("attrs") << " in " << to_string(dtype) << (optimize ? ", optimised" : ""));
        CHECK_NOTHROW(check_case(entry, dtype, optimize));
      }
    }
  }
}

}  // namespace dodiff::testing
