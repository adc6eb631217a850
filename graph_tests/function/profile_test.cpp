#include <algorithm>

#include "compiler/model.hpp"
#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/matmul.hpp"
#include "support/tensors.hpp"

namespace dodiff::testing {

TEST_CASE("a profile has each step of each call, and names stay text", "[function][profile]") {
  const bool optimize = GENERATE(true, false);
  const Graph graph;
  const Variable x = graph.placeholder("x", float64, {4, 5});
  const Variable count = graph.state("count", reals({0}));
  const Variable y = matmul(x, graph.parameter("w", drawn({5, 6}))).named("a \"b\"\\{}\n\xff");
  const Function step = compile({x}, {y}, {{count, count + 1}}, {.optimize = optimize});
  const Profile profile = step.profile(Tensors{drawn({4, 5})}, 3);
  CHECK(count.value().item<double>() == 3);
  REQUIRE(profile.events.size() == 6);
  CHECK(profile.events[0].op == "matmul");
  CHECK(profile.events[0].name == y.name());
  CHECK(std::ranges::is_sorted(profile.events, {}, &ProfileEvent::start_seconds));
  if (optimize) {
    CHECK(profile.events[0].flops == 2 * 4 * 5 * 6);
    CHECK(profile.events[0].bytes == 8 * (20 + 30 + 24));
  }
  CHECK(occurrences(profile.table_by_step(), "\n") == 4);
  CHECK_THAT(profile.chrome_trace(), says(R"("name":"a \"b\"\\{}\n)"));
  CHECK(occurrences(profile.chrome_trace(), R"("ph":"X")") == 6);
  CHECK_THROWS_WITH(step.profile(Tensors{drawn({4, 5})}, 0), says("at least 1"));
  if (optimize) CHECK(occurrences(step.describe_plan({x.type()}), "\n") == 3);
}

TEST_CASE("a profile's tables add up the events", "[function][profile]") {
  const ProfileEvent fast{.op = "add", .name = "a", .signature = "()", .seconds = 1e-6, .flops = 0, .bytes = 3000};
  const ProfileEvent slow{.op = "matmul", .name = "m", .signature = "()", .seconds = 3e-6, .flops = 6000, .bytes = 0};
  const Profile profile{.calls = 2, .events = {fast, slow, fast, slow}};
  CHECK(profile.table_by_op() ==
        " us a call      %  steps  GFLOP/s    GB/s  op\n"
        "       3.0   75.0      1      2.0     0.0  matmul\n"
        "       1.0   25.0      1      0.0     3.0  add\n"
        "       4.0  100.0      2      1.5     0.8  total\n");
  CHECK(profile.table_by_step().find("add \"a\"") < profile.table_by_step().find("matmul \"m\""));
  // U+009B starts a terminal's control sequence, as ESC [ does.
  const Profile hostile{.calls = 1, .events = {{.op = "add", .name = "\x1b\xc2\x9b", .signature = "()"}}};
  CHECK_THAT(hostile.table_by_step(), says(R"(add "\x1b\xc2\x9b")"));
}

}  // namespace dodiff::testing
