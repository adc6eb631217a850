#include <future>
#include <memory>

#include "base/message.hpp"
#include "dodiff/compile.hpp"
#include "dodiff/edit.hpp"
#include "dodiff/interchange.hpp"
#include "dodiff/io.hpp"
#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/reductions.hpp"
#include "dodiff/ops/shape.hpp"
#include "support/catch.hpp"
#include "support/scratch.hpp"

namespace dodiff::testing {

TEST_CASE("eval, copy and save see another thread's step whole or not at all", "[cells]") {
  const Graph graph;
  Variables counters;
  Updates updates;
  for (int i = 0; i < 50; ++i) {
    counters.push_back(graph.parameter(message("c{}", i), Tensor::scalar(0.0)));
    updates.push_back({counters.back(), counters.back() + 1});
  }
  const Variable all = stack(counters);
  graph.set_outputs({(max(all) - min(all)).named("spread")});
  const Function step = compile({}, {}, updates, {.threads = 1});
  step();
  // The trainer stops when this pointer is gone, also if a check throws.
  std::future<void> trainer;
  const auto checking = std::make_shared<bool>();
  trainer = std::async(std::launch::async, [&, watched = std::weak_ptr(checking)] {
    while (!watched.expired()) step();
  });
  const ScratchFolder scratch;
  for (int round = 0; round < 30; ++round) {
    save(graph, scratch.path() + "/model.json");
    save_onnx(graph, scratch.path() + "/model.onnx");
    for (const Graph& seen :
         {graph, copy(graph), load(scratch.path() + "/model.json"), load_onnx(scratch.path() + "/model.onnx")}) {
      CHECK(eval(seen["spread"]).item<double>() == 0);
    }
  }
}

}  // namespace dodiff::testing
