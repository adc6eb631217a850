#include <functional>

#include "dodiff/dodiff.hpp"
#include "support/catch.hpp"

namespace dodiff::testing {
namespace {

// It is constructed before the library's local statics, so it is destroyed after them. If its work crashes or throws,
// the test program fails as it exits.
struct WorkAtExit {
  ~WorkAtExit() {
    if (work) work();
  }

  std::function<void()> work;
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
  work_at_exit.work = [run] { run(50); };
}

}  // namespace
}  // namespace dodiff::testing
