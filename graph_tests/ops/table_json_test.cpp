#include "dodiff/io.hpp"
#include "ops/op_trial.hpp"
#include "support/catch.hpp"
#include "support/close.hpp"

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

}  // namespace dodiff::testing
