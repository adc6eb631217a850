#include <functional>
#include <vector>

#include "dodiff/dodiff.hpp"
#include "support/catch.hpp"

namespace dodiff::testing {
namespace {

// It is constructed before the library's local statics, so it is destroyed after them. If its work crashes or throws,
// the test program fails as it exits.
struct WorkAtExit {
  ~WorkAtExit() {
    for (const auto& job : jobs) job();
  }

  std::vector<std::function<void()>> jobs;
};
WorkAtExit work_at_exit;

TEST_CASE("print and attention run in a static destructor", "[print]") {
  const Graph graph;
  const Variable x = graph.placeholder("x", float32, {2, "time", 64});
  const Variable slopes = grad(sum(square(attention(x, x, x, {.causal = true}))), x);
  const Function function = compile({x}, {print(slopes)}, {}, {.threads = 1});
  const auto run = [function](std::int64_t time) { return function(Tensor::normal(float32, {2, time, 64}, 1))[0]; };
  const PrintSink previous = set_print_sink({});
  CHECK(run(40).shape() == Sizes{2, 40, 64});
  set_print_sink(previous);
  work_at_exit.jobs.emplace_back([run] { run(50); });
}

TEST_CASE("a training step is planned for new sizes in a static destructor") {
  const Graph graph;
  const Variable x = graph.placeholder("x", float32, {"batch", 16, 8, 8});
  const Variable loss = mean(square(relu(layers::batch_norm(layers::conv(x, "conv", 16, {3, 3}), "norm"))));
  const Function step = compile({x}, {loss}, Adam{}.minimize(loss), {.threads = 1});
  const auto run = [step](std::int64_t batch) { return step(Tensor::normal(float32, {batch, 16, 8, 8}, 1))[0]; };
  CHECK(run(4).item<float>() > 0);
  work_at_exit.jobs.emplace_back([run] { run(1); });
}

}  // namespace
}  // namespace dodiff::testing
