#include "dodiff/io.hpp"
#include "ops/table/op_trial.hpp"
#include "support/catch.hpp"
#include "support/close.hpp"
#include "support/scratch.hpp"

namespace dodiff::testing {

TEST_CASE("ops and their gradients survive a round trip through JSON", "[table][json]") {
  for_each_row([](const Row& row) {
    Trial trial(row);
    trial.with_gradients();
    const std::string text = to_json(trial.graph);
    const Graph loaded = from_json(text);
    CHECK(to_json(loaded) == text);
    Feeds feeds = trial.feeds();
    for (Feed& feed : feeds) feed.variable = loaded[feed.variable.name()];
    Variables outputs;
    for (const Variable& output : trial.outputs) outputs.push_back(loaded[output.name()]);
    CHECK(same_bits(eval(outputs, feeds, {.threads = 1}), trial.evaluate()));
  });
}

// These files are also the fuzzer's seeds.
TEST_CASE("ops run from a file that stores their indices and masks", "[table][json]") {
  const auto store_unless_real = [](Trial& trial, const Tensor& value) {
    return is_floating(value.dtype()) ? trial.feed(value) : trial.graph.constant(value);
  };
  for_each_row([&](const Row& row) {
    const ScratchFolder scratch;
    const Trial trial(row, {.dtype = fits(row, float32) ? float32 : float64, .argument = store_unless_real});
    trial.graph.set_outputs(trial.outputs);
    const Graph loaded = load(scratch.write("row.json", to_json(trial.graph)));
    Feeds feeds = trial.feeds();
    for (Feed& feed : feeds) feed.variable = loaded[feed.variable.name()];
    CHECK(same_bits(eval(loaded.outputs(), feeds, {.threads = 1}), trial.evaluate()));
  });
}

}  // namespace dodiff::testing
