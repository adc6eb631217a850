#include "cli/program.hpp"
#include "dodiff/io.hpp"
#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/math.hpp"
#include "support/catch.hpp"

namespace dodiff::testing {
namespace {

// A chain whose every op also reads a parameter, or a result, from its start.
Outcome draw_chain(int length, bool reads_result, const std::string& options = "--svg") {
  const Graph graph;
  const Variable w = graph.parameter("w", Tensor::zeros(float32, {2}));
  const Variable shared = reads_result ? tanh(w) : w;
  Variable x = graph.placeholder("x", float32, {2});
  for (int step = 0; step < length; ++step) x = x * shared;
  const ScratchFolder folder;
  save(graph, folder.path("model.json"));
  return run_program(folder, "dodiff show model.json " + options);
}

}  // namespace

TEST_CASE("a picture that would stall Graphviz is refused, but not as DOT", "[pictures]") {
  for (const Outcome& outcome : {draw_chain(3000, false), draw_chain(200, true)}) {
    CHECK(outcome.code == 1);
    CHECK_THAT(outcome.errors, says("the limit is 4000"));
  }
  CHECK(draw_chain(3000, true, "--dot").code == 0);
}

TEST_CASE("a picture with long edges or a shared parameter is drawn", "[pictures]") {
  if (lacks_graphviz()) return;
  CHECK_THAT(draw_chain(300, false).output, says("</svg>"));
  CHECK_THAT(draw_chain(80, true).output, says("</svg>"));
}

}  // namespace dodiff::testing
