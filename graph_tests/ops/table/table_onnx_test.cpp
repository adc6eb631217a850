// With DODIFF_EXPORTS=FOLDER, each model stays there with its inputs and results, for tools/dev/check_onnx_export.py.
#include <algorithm>
#include <cstdlib>

#include "base/message.hpp"
#include "dodiff/error.hpp"
#include "dodiff/interchange.hpp"
#include "dodiff/op.hpp"
#include "ops/table/op_trial.hpp"
#include "support/catch.hpp"
#include "support/close.hpp"
#include "support/scratch.hpp"

namespace dodiff::testing {
namespace {

// The limits that docs/guides/exporting.md lists.
bool is_expected_refusal(const std::string& text) {
  for (const char* op : {"cholesky", "cofactors", "eigh", "eigvalsh", "lu", "qr", "slogdet", "sqrtm", "sqrtm_bp",
                         "substitute", "svd", "svdvals", "symmetric_function"}) {
    if (text.ends_with(message("ONNX has nothing that computes \"{}\"", op))) return true;
  }
  return text.ends_with("only between sizes that are fixed") || text.ends_with("loop or checkpoint does");
}

bool draws(const Graph& graph) {
  return std::ranges::any_of(
      graph.nodes(), [](const Node& node) { return node.op().has(Trait::random) || node.op().name == "random_fold"; });
}

void check_round_trip(const Row& row, const std::string& variant, const Trial& trial) {
  static int count = 0;
  const ScratchFolder scratch;
  const char* const kept = std::getenv("DODIFF_EXPORTS");  // NOLINT(concurrency-mt-unsafe): nothing sets it
  const std::string stem = message("{}/{}-{}-{}", kept != nullptr ? kept : scratch.path(), row.op, variant, count++);
  INFO(variant);
  trial.graph.set_outputs(trial.outputs);
  try {
    save_onnx(trial.graph, stem + ".onnx");
  } catch (const Error& error) {
    INFO(error.what());
    // With a named number of coordinates, not even the rank of gather_nd's result is known.
    const bool lacks_rank = row.op == "gather_nd" && variant == "named";
    CHECK((is_expected_refusal(error.what()) || (lacks_rank && says("the rank of").match(error.what()))));
    return;
  }

  const Tensors expected = trial.evaluate();
  NamedTensors inputs;
  NamedTensors results;
  for (const Feed& feed : trial.feeds()) inputs[feed.variable.name()] = feed.value;
  for (std::size_t i = 0; i < expected.size() && !draws(trial.graph); ++i)
    results[trial.outputs[i].name()] = expected[i];
  if (kept != nullptr) {
    save_safetensors(inputs, stem + ".inputs.safetensors");
    save_safetensors(results, stem + ".expected.safetensors");
  }

  const Graph loaded = load_onnx(stem + ".onnx");
  Feeds feeds;
  for (const Variable& input : loaded.placeholders()) {
    CHECK(input.type() == trial.graph[input.name()].type());
    feeds.push_back({input, inputs.at(input.name())});
  }
  Variables outputs;
  for (const Variable& output : trial.outputs) outputs.push_back(loaded[output.name()]);
  // ONNX's Resize takes its scales as float32.
  const DType precision = variant == "float64" && row.family != "resizing" ? float64 : float32;
  const Tensors actual = eval(outputs, feeds, {.threads = 1});
  for (std::size_t i = 0; i < actual.size(); ++i) {
    INFO("output " << i);
    CHECK(actual[i].type() == expected[i].type());
    if (!draws(trial.graph)) CHECK(close({actual[i]}, {expected[i]}, precision));
  }
}

}  // namespace

TEST_CASE("ops and their gradients survive a round trip through ONNX", "[table][onnx]") {
  const auto named = [](Trial& trial, const Tensor& value) {
    Dims dims;
    for (int axis = 0; axis < value.rank(); ++axis) dims.emplace_back(message("n{}_{}", trial.inputs.size(), axis));
    return trial.feed(value, dims);
  };
  for_each_row([&](const Row& row) {
    if (!is_small(row)) return;
    CHECK_NOTHROW(check_round_trip(row, "float64", Trial(row).with_gradients()));
    if (!fits(row, float32)) return;
    CHECK_NOTHROW(check_round_trip(row, "values", Trial(row, {.dtype = float32})));
    CHECK_NOTHROW(check_round_trip(row, "named", Trial(row, {.dtype = float32, .argument = named}).with_gradients()));
  });
}

}  // namespace dodiff::testing
