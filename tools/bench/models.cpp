#include "models.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <dodiff/edit.hpp>
#include <dodiff/error.hpp>
#include <dodiff/interchange.hpp>

#include "platform/paths.hpp"

namespace dodiff::tools {
namespace {

void verify(const std::string& name, const Tensor& result, const Tensor& reference) {
  if (result.shape() != reference.shape()) throw Error(name + " has the wrong shape: " + to_string(result.type()));
  const std::vector<double> actual = result.to_vector<double>();
  const std::vector<double> expected = reference.to_vector<double>();
  for (std::size_t i = 0; i < expected.size(); ++i) {
    if (std::abs(actual[i] - expected[i]) <= 1e-4 * (1 + std::abs(expected[i]))) continue;
    throw Error(fmt::format("{}[{}] is {}, but should be {}", name, i, actual[i], expected[i]));
  }
}

}  // namespace

std::vector<std::string> model_names(const std::string& folder) {
  std::vector<std::string> names = platform::names_in_folder(folder);
  std::erase_if(names, [&](const std::string& name) {
    return !platform::is_regular_file(platform::path_inside(folder, name + "/model.onnx"));
  });
  std::ranges::sort(names);
  return names;
}

Timing time_inference(const std::string& folder, const CompileOptions& compile, const TimingOptions& timing) {
  const NamedTensors given = load_safetensors(folder + "/inputs.safetensors");
  const NamedTensors expected = load_safetensors(folder + "/expected.safetensors");
  ImportOptions options;
  for (const auto& [name, value] : given) options.inputs[name] = value.type();
  const Graph graph = load_onnx(folder + "/model.onnx", options);
  // An inference engine takes the weights as constants too.
  std::ranges::for_each(graph.parameters(), freeze);
  Variables inputs;
  std::vector<Tensor> values;
  for (const auto& [name, value] : given) {
    inputs.push_back(graph[name]);
    values.push_back(value);
  }
  const auto prepare = [&] { return dodiff::compile(inputs, graph.outputs(), {}, compile); };
  const Timing measured = time_steps(prepare, values, nullptr, timing);
  for (const auto& [name, reference] : expected) {
    verify(name, dodiff::compile(inputs, {graph[name]}, {}, compile)(values)[0], reference);
  }
  return measured;
}

}  // namespace dodiff::tools
