#include "ops/support/both_ways.hpp"
#include "support/catch.hpp"
#include "support/scratch.hpp"

namespace dodiff::testing {
namespace {

using Lines = std::vector<std::string>;

// Collects what is printed during its life: the label, and the sum of the elements.
class Printed {
 public:
  Printed()
      : previous_(set_print_sink([this](std::string_view label, const Tensor& value) {
          double total = 0;
          for (const double element : value.to_vector<double>()) total += element;
          lines_.push_back(std::string(label) + std::to_string(static_cast<int>(total)));
        })) {}
  Printed(const Printed&) = delete;
  Printed& operator=(const Printed&) = delete;
  ~Printed() { set_print_sink(previous_); }

  // Every way to compute the outputs prints these lines, each time.
  void expect(const Variables& outputs, const Lines& expected) {
    const Function planned = compile({}, outputs, {}, {.threads = 2});
    const Function interpreted = compile({}, outputs, {}, {.optimize = false});
    for (int call = 0; call < 2; ++call) {
      planned();
      CHECK(std::exchange(lines_, {}) == expected);
      interpreted();
      CHECK(std::exchange(lines_, {}) == expected);
      eval(outputs);
      CHECK(std::exchange(lines_, {}) == expected);
    }
  }

 private:
  Lines lines_;
  PrintSink previous_;
};

TEST_CASE("a print is not folded, merged or remembered", "[print]") {
  Printed printed;
  const Graph graph;
  const Variable c = graph.constant(Tensor::scalar(3.0));
  printed.expect({print(c, "c") + print(c, "c")}, {"c3", "c3"});
  printed.expect({print(shape_of(stored(graph, Tensor::zeros(float32, {2, 5}))), "sizes")}, {"sizes7"});
  printed.expect({print(graph.parameter("none", Tensor::zeros(float16, {0})))}, {"none0"});
  printed.expect(vmap([](const Variables& one) { return Variables{print(one[0], "all")}; }, {arange(graph, 4)}),
                 {"all6"});
}

TEST_CASE("a loop prints in each iteration and a branch only if it is taken, also under a gradient", "[print]") {
  Printed printed;
  const Graph graph;
  const Variable w = stored(graph, Tensor::scalar(2.0));
  const bool checkpointed = GENERATE(false, true);
  const auto step = [&](const Variables& carries, const Variables&) -> ScanResult {
    const Variable& x = carries[0];
    const Variable taken = cond(x < 3, [&] { return print(x, "low"); }, [&] { return print(x, "high"); });
    return {.carries = {taken * print(w, "w")}};
  };
  const Lines lines{"low2", "w2", "high4", "w2", "high8", "w2"};
  const Variable y = scan(step, {w}, {}, {.length = 3, .checkpoint = checkpointed}).carries[0];
  const Variable slope = grad(y, w);
  printed.expect({y}, lines);
  printed.expect({y, slope, grad(slope, w)}, lines);
  printed.expect({slope}, lines);
  CHECK(eval(slope).item<double>() == 32);
}

TEST_CASE("while loops, checkpoints and custom gradients print once", "[print]") {
  Printed printed;
  const Graph graph;
  const Variable w = stored(graph, Tensor::scalar(2.0));
  // Nothing reads the second carry.
  const auto step = [&](const Variables& c) { return Variables{c[0] * w, print(c[1] + 1, "count")}; };
  const Variable y = while_loop([](const Variables& c) { return c[0] < 8; }, step, {w, zeros_like(w)})[0];
  printed.expect({y, grad(y, w)}, {"count1", "count2"});

  const Variable block = checkpoint([](const Variables& x) { return Variables{square(print(x[0], "x"))}; }, {w})[0];
  printed.expect({block, grad(block, w)}, {"x2"});

  const auto watch = [](const Variables&, const Variables&, const Variables& g) { return Variables{print(g[0], "g")}; };
  const auto watched = [&](const Variables& carries, const Variables&) -> ScanResult {
    return {.carries = {3 * custom_gradient([](const Variables& x) { return x; }, watch, carries)[0]}};
  };
  printed.expect({grad(scan(watched, {w}, {}, {.length = 2}).carries[0], w)}, {"g3", "g9"});
}

TEST_CASE("a scan that threads would share prints its whole values", "[print]") {
  Printed printed;
  const Graph graph;
  const Variable w = stored(graph, Tensor::zeros(float32, {128, 128}));
  const Variable gain = stored(graph, Tensor::scalar(1.0F));
  const auto step = [&](const Variables& carries, const Variables&) -> ScanResult {
    return {.carries = {tanh(matmul(carries[0], w)) * print(gain, "gain")}};
  };
  printed.expect(scan(step, {stored(graph, Tensor::zeros(float32, {256, 128}))}, {}, {.length = 4}).carries,
                 Lines(4, "gain1"));
}

TEST_CASE("a saved print keeps its label", "[print]") {
  Printed printed;
  const ScratchFolder scratch;
  const Graph graph;
  graph.set_outputs({print(stored(graph, Tensor::scalar(5.0)), "a\x1b")});
  const std::string path = scratch.path() + "/model.json";
  save(graph, path);
  printed.expect(load(path).outputs(), {"a\x1b"
                                        "5"});
}

}  // namespace
}  // namespace dodiff::testing
