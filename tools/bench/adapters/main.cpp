// dodiff's side of adapters_beside_torch.py, which describes the folder's files.
#include <fmt/core.h>
#include <fmt/ranges.h>

#include <CLI/CLI.hpp>
#include <chrono>
#include <dodiff/dodiff.hpp>

#include "platform/process.hpp"

namespace dodiff::tools {
namespace {

double peak_megabytes() { return static_cast<double>(platform::peak_resident_bytes()) / 1e6; }

void narrow(const std::string& folder, WeightFormat format) {
  const Graph graph = load(folder + "/model.onnx");
  Variables matrices = graph.parameters();
  std::erase_if(matrices, [](const Variable& weight) { return weight.rank() != 2; });
  narrow_weights(matrices, {.format = format});
  save(graph, folder + "/base.json");
  save_weights(graph, folder + "/base.safetensors");
}

void train(const std::string& folder, const Graph& graph, const Variables& adapters, bool profiles) {
  const Variable tokens = graph.placeholders().front();
  const Variable next = graph.placeholder("next", int64, tokens.shape());
  const Variable loss = cross_entropy(graph.outputs().front(), next);
  const Function step = compile({tokens, next}, {loss}, Adam{.lr = 1e-3}.minimize(loss, adapters));
  const NamedTensors data = load_safetensors(folder + "/data.safetensors");
  const std::vector batch{data.at("tokens"), data.at("next")};
  std::vector<double> losses;
  std::vector<double> milliseconds;
  for (auto left = data.at("steps").item<std::int64_t>(); left > 0; --left) {
    const auto start = std::chrono::steady_clock::now();
    losses.push_back(step(batch)[0].item<double>());
    milliseconds.push_back(std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count());
  }
  fmt::print("{{\"losses\": [{}], \"ms\": [{}], \"peak_mb\": {}}}\n", fmt::join(losses, ", "),
             fmt::join(milliseconds, ", "), peak_megabytes());
  if (profiles) fmt::print(stderr, "{}", step.profile(batch, 1).table_by_op());
}

int run(int argc, char** argv) {
  CLI::App app("Trains adapters on a language model. Run it through adapters_beside_torch.py.");
  std::string folder;
  std::string format;
  bool profiles = false;
  app.add_option("folder", folder)->required();
  app.add_option("--narrow", format, "Only write the base in this format")->check(CLI::IsMember({"bfloat16", "int4"}));
  app.add_flag("--profile", profiles, "Print the time of each op, and export nothing");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  if (!format.empty()) {
    narrow(folder, format == "int4" ? WeightFormat::int4 : WeightFormat::bfloat16);
    return 0;
  }
  const Graph graph = load(folder + "/base.json");
  const Variables adapters = add_adapters(graph, {"*_proj"}, {.rank = 8, .alpha = 16});
  load_weights(adapters, folder + "/adapters.safetensors");
  train(folder, graph, adapters, profiles);
  if (profiles) return 0;
  merge_adapters(graph);
  save_onnx(graph, folder + "/tuned.onnx");
  return 0;
}

}  // namespace
}  // namespace dodiff::tools

int main(int argc, char** argv) try { return dodiff::tools::run(argc, argv); } catch (const std::exception& error) {
  fmt::print(stderr, "dodiff_adapter_bench: {}\n", error.what());
  return 1;
}
