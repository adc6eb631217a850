#include "compiler/pipeline.hpp"

#include <set>

#include "compiler/model.hpp"
#include "compiler/planner.hpp"
#include "dodiff/dodiff.hpp"

namespace dodiff::testing {

TEST_CASE_METHOD(Model, "the graph can be listed after each pass", "[pipeline]") {
  const Variable x = input({2, 3});
  const auto body = [](const Variables& carries, const Variables& slices) {
    return ScanResult{{carries[0] + slices[0]}};
  };
  const Variable total = scan(ScanBody(body), {select(x, 0, 0)}, {(exp(x) + exp(x)) * 1}).carries[0].named("a\nb");
  const Function function = compile(inputs, {total});
  const std::vector<std::string> passes = compiler_passes();
  CHECK(std::set(passes.begin(), passes.end()).size() == passes.size());
  for (const std::string& pass : passes)
    CHECK_THAT(function.describe_graph(types(), pass), says("= scan(") && says("body:"));

  CHECK(occurrences(function.describe_graph(types(), "lower"), "= exp(") == 2);
  CHECK(occurrences(function.describe_graph(types(), "merge"), "= exp(") == 1);
  CHECK_THAT(function.describe_graph(types(), "merge"),
             says("= multiply(") && says("constant 1 : float64[]") && !says("a\nb"));
  CHECK_THAT(function.describe_graph(types()), !says("= multiply("));
  CHECK_THROWS_WITH(function.describe_graph(types(), "marge"), says("no pass \"marge\"") && says("merge_loops"));
}

TEST_CASE("planning twice gives equal plans, and another attribute or constant does not", "[pipeline]") {
  CHECK(compiler::verifies());
  const auto plan_of = [](std::int64_t axis, double scale) {
    const Graph graph;
    const TensorType type{float32, {16, 16}};
    const Closure closure = trace_subgraph(graph, {type}, [&](const Variables& in) {
      const auto body = [&](const Variables& carries, const Variables&) {
        return ScanResult{{softmax(carries[0], axis) * scale}};
      };
      return scan(ScanBody(body), in, {}, {.length = 3}).carries;
    });
    const std::vector<Facts> inputs{{.type = type}};
    return compiler::plan_segment(Access::data(closure.subgraph), inputs).plan();
  };
  CHECK(plan_of(0, 2) == plan_of(0, 2));
  CHECK(plan_of(0, 2) != plan_of(1, 2));
  CHECK(plan_of(0, 2) != plan_of(0, 3));
}

}  // namespace dodiff::testing
