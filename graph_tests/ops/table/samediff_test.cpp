#include <algorithm>
#include <cmath>
#include <fstream>
#include <numbers>
#include <set>

#include "base/message.hpp"
#include "dodiff/eval.hpp"
#include "graph/registry.hpp"
#include "support/catch.hpp"
#include "support/close.hpp"
#include "support/paths.hpp"

namespace dodiff::testing {
namespace {

std::string missing_from(const std::set<std::string>& names, const std::set<std::string>& wanted) {
  std::vector<std::string> missing;
  std::ranges::set_difference(wanted, names, std::back_inserter(missing));
  return join(missing);
}

// The op table's own test sees to it that each of these ops has a row.
TEST_CASE("each of SameDiff's ops has a counterpart, and no record makes a name up", "[samediff]") {
  std::set<std::string> listed;
  std::ifstream file(source_path("graph_tests/ops/samediff_ops.tsv"));
  for (std::string space, method; file >> space >> method;) listed.insert(message("{}.{}", space, method));
  REQUIRE(listed.size() == 315);

  std::set<std::string> mapped;
  for (const OpDef& op : builtin_ops()) mapped.insert(op.samediff_names.begin(), op.samediff_names.end());
  INFO("no counterpart: " << missing_from(mapped, listed));
  INFO("not in SameDiff: " << missing_from(listed, mapped));
  CHECK((mapped == listed));
}

// Names that could mean several things, with values worked out from the definitions in SameDiff's source.
TEST_CASE("the op that carries an unclear name does what SameDiff's does", "[samediff]") {
  using Reals = std::vector<double>;
  struct Definition {
    std::string name;
    std::vector<Reals> inputs;
    Attributes attributes;
    Reals expected;
  };
  const double cubic = std::sqrt(2 / std::numbers::pi) * (2 + 0.044715 * 8);
  const std::vector<Definition> definitions{
      {"SDNN.gelu", {{2}}, {}, {2 / (1 + std::exp(-1.702 * 2))}},
      {"SDNN.preciseGelu", {{2}}, {{"approximate", true}}, {1 + std::tanh(cubic)}},
      {"SDNN.hardSigmoid", {{-3, 1, 3}}, {{"slope", 0.2}}, {0, 0.7, 1}},
      {"SDNN.sigmoidDerivative", {{0}, {8}}, {}, {2}},
      {"SDNN.softmaxDerivative", {{0, std::log(3.0)}, {16, 0}}, {}, {3, -3}},
      {"SDMath.clipByAvgNorm", {{3, 4}}, {{"limit", 0.5}}, {0.6, 0.8}},
      {"SDMath.jaccardDistance", {{1, 4}, {2, 3}}, {}, {1 - 4.0 / 6}},
      {"SDMath.hammingDistance", {{1, 4, 5}, {2, 3, 5}}, {}, {2}},
      {"SDMath.mod", {{-7, 7}, {3, -3}}, {}, {2, -2}},
      {"SDMath.step", {{1, 2}}, {{"cutoff", 1.0}}, {0, 1}},
      {"SDMath.iamax", {{1, -5, 3}}, {}, {1}},
      {"SDMath.shannonEntropy", {{0.5, 0.25, 0.25}}, {}, {1.5}},
      {"SDMath.logEntropy", {{0.5, 0.5}}, {}, {std::log(std::numbers::ln2)}},
  };
  const std::vector<OpDef> ops = builtin_ops();
  for (const auto& [name, given, attributes, expected] : definitions) {
    INFO(name);
    const auto op = std::ranges::find_if(
        ops, [&wanted = name](const OpDef& each) { return std::ranges::count(each.samediff_names, wanted) > 0; });
    REQUIRE(op != ops.end());
    std::vector<Tensor> inputs;
    inputs.reserve(given.size());
    for (const Reals& values : given) inputs.emplace_back(Sizes{std::ssize(values)}, values);
    const Tensor result = run_op(op->name, inputs, attributes).front().cast(float64);
    CHECK(close(result.reshaped({result.element_count()}), Tensor({std::ssize(expected)}, expected), 1e-12));
  }
}

}  // namespace
}  // namespace dodiff::testing
