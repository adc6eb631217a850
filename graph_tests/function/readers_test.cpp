#include <atomic>
#include <chrono>
#include <future>
#include <thread>

#include "dodiff/dodiff.hpp"
#include "graph/cell.hpp"
#include "graph/graph_data.hpp"
#include "support/catch.hpp"

namespace dodiff::testing {
namespace {

// What the op below does in the middle of a step.
std::function<void()>& interruption() {
  static std::function<void()> action;
  return action;
}

// x + 1. It is infallible, so a step runs it after it has begun to write its updates.
Variable interrupted_increment(const Variable& x) {
  static const OpDef& op = register_op({
      .name = "test_interrupted_increment",
      .traits = Trait::infallible | Trait::in_place,
      .infer = same_as_input,
      .kernel = [](const KernelContext& /*op*/) -> Kernel {
        return {.run = [](const KernelCall& call) {
          *call.output<double>() = *call.input<double>(0) + 1;
          if (interruption()) interruption()();
        }};
      },
  });
  return apply_op(op.name, {x});
}

const void* memory_of(const Variable& parameter) { return Access::data(parameter).cell->value.bytes(); }

struct Counters {
  Graph graph;
  Variable a = graph.parameter("a", Tensor::scalar(0.0));
  Variable b = graph.parameter("b", Tensor::scalar(0.0));
  Variable moment = graph.state("moment", Tensor::scalar(0.0));
  Function step = compile({}, {}, {{a, a + 1}, {b, interrupted_increment(b)}, {moment, moment + 1}});
  Function read = compile({}, {a, b});
};

TEST_CASE("a reader finishes in the middle of another thread's step, and sees none of it", "[readers]") {
  const Counters counters;
  std::promise<void> has_begun;
  std::promise<void> has_read;
  bool was_released = false;
  interruption() = [&] {
    has_begun.set_value();
    // The limit only turns a deadlock into a failure.
    was_released = has_read.get_future().wait_for(std::chrono::seconds(30)) == std::future_status::ready;
  };
  const void* moment = memory_of(counters.moment);
  std::thread trainer([&] { counters.step(); });
  has_begun.get_future().wait();
  const Results during = counters.read();
  const Tensor evaluated = eval(counters.a + counters.b);
  const Tensor value = counters.b.value();
  has_read.set_value();
  trainer.join();
  interruption() = nullptr;

  CHECK(was_released);
  for (const Tensor& seen : {during[0], during[1], evaluated, value}) CHECK(seen.item<double>() == 0);
  for (const Tensor& seen : counters.read()) CHECK(seen.item<double>() == 1);
  // No other thread reads this one.
  CHECK(memory_of(counters.moment) == moment);
}

TEST_CASE("a thread that both trains and reads still updates in place", "[readers]") {
  const Counters counters;
  const void* memory = memory_of(counters.b);
  for (int step = 1; step <= 3; ++step) {
    counters.step();
    CHECK(counters.read()[1].item<double>() == step);
    CHECK(counters.b.value().item<double>() == step);
    CHECK(memory_of(counters.b) == memory);
  }
}

TEST_CASE("readers that start at any time see whole steps", "[readers]") {
  for (int round = 0; round < 20; ++round) {
    const Counters counters;
    const Function read_all = compile({}, {counters.a, counters.moment, counters.b});
    std::atomic<int> torn = 0;
    const auto watch = [&](const Function& function) {
      for (int call = 0; call < 200; ++call) {
        const Results seen = function();
        if (seen[0].item<double>() != seen[1].item<double>()) ++torn;
      }
    };
    std::thread first(watch, counters.read);
    std::thread second(watch, read_all);
    for (int step = 0; step < 200; ++step) counters.step();
    first.join();
    second.join();
    CHECK(torn == 0);
    CHECK(counters.b.value().item<double>() == 200);
  }
}

}  // namespace
}  // namespace dodiff::testing
