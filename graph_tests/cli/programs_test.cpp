#include "cli/program.hpp"
#include "dodiff/io.hpp"
#include "formats/file/json.hpp"
#include "support/catch.hpp"

namespace dodiff::testing {
namespace {

TEST_CASE("without its data, the demo says so and learns a problem of its own") {
  const ScratchFolder folder;
  const Outcome outcome = run_program(folder, "dodiff_demo --data absent --threads 1");
  INFO(outcome.errors);
  REQUIRE(outcome.code == 0);
  CHECK_THAT(outcome.errors, says("built-in problem"));
  CHECK(outcome.errors.find('\r') == std::string::npos);
  REQUIRE_THAT(outcome.output, Catch::Matchers::Matches(R"(test accuracy: [01]\.\d{4}\n)"));
  CHECK(std::stod(outcome.output.substr(outcome.output.rfind(' '))) > 0.95);
  CHECK(load(folder.path("demo.json")).parameters().size() == 6);
}

TEST_CASE("dodiff_bench fails unless it reproduces the dump") {
  const ScratchFolder folder;
  const auto run_expecting = [&](float slope) {
    const auto pair = [](float a, float b) { return Tensor({2}, std::vector<float>{a, b}); };
    save_safetensors(
        {{"x", pair(2, 7)}, {"g", pair(3, 5)}, {"expected.output", pair(2, 6)}, {"expected.dx", pair(3, slope)}},
        folder.path("relu6.safetensors"));
    return run_program(folder, "dodiff_bench . relu6 --seconds 0");
  };
  const Outcome right = run_expecting(0);
  REQUIRE(right.code == 0);
  CHECK(Json::parse(right.output).at("peer").text() == "dodiff");

  const Outcome wrong = run_expecting(0.01f);
  CHECK(wrong.code == 1);
  CHECK(wrong.output.empty());
  CHECK_THAT(wrong.errors, says("relu6: dx[1] is 0, but should be 0.0"));
}

}  // namespace
}  // namespace dodiff::testing
