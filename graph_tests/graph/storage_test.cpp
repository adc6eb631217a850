#include <cmath>

#include "dodiff/edit.hpp"
#include "dodiff/eval.hpp"
#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/math.hpp"
#include "graph/graph_data.hpp"
#include "graph/id_table.hpp"
#include "support/catch.hpp"

namespace dodiff::testing {
namespace {

// Long enough for its graph to share facts.
Variable long_chain(Variable x) {
  for (int link = 0; link < 100; ++link) x = sin(x * 2);
  return x;
}

TEST_CASE("a stable vector keeps its elements in place as it grows and shrinks", "[storage]") {
  StableVector<std::string> list;
  std::vector<const std::string*> addresses(1000);
  for (const std::string*& address : addresses) address = &list.emplace_back(std::to_string(list.size()));
  list.truncate(500);
  while (list.size() < addresses.size()) list.push_back(std::to_string(list.size()));
  const StableVector<std::string> copy = list;
  for (std::size_t i = 0; i < addresses.size(); ++i) {
    REQUIRE(&list[i] == addresses[i]);
    REQUIRE(copy[i] == std::to_string(i));
  }
}

TEST_CASE("a node's inputs survive copies at every length", "[storage]") {
  NodeInputs inputs;
  for (Ids expected; expected.size() < 40;) {
    NodeInputs copy = inputs;
    inputs = {};
    inputs = std::move(copy);
    REQUIRE(Ids(inputs) == expected);
    inputs.push_back(expected.emplace_back(static_cast<Id>(7 * expected.size())));
  }
}

TEST_CASE("an id table holds near and far ids", "[storage]") {
  IdTable table;
  const Ids keys{0, 255, 256, 2048, 4096, 1'000'000, kNoId - 1};
  for (const Id key : keys) table.set(key, key / 2);
  for (const Id key : keys) CHECK(table[key] == key / 2);
  CHECK_FALSE(table.contains(1));
  CHECK_FALSE(table.contains(kNoId));
}

TEST_CASE("made-up names are found, taken and freed as chosen ones are", "[storage]") {
  const Graph graph;
  const Variable x = graph.placeholder("x", float32, {2});
  const Variable y = exp(x);
  REQUIRE(y.name() == "exp_1");
  CHECK(graph["exp_1"].is_same(y));
  for (const char* other : {"exp_01", "sin_1", "exp_", "1", "exp_99999999999"}) CHECK_FALSE(graph.contains(other));
  CHECK_THROWS_WITH(x.named("exp_1"), says("already has a variable"));
  y.named("exp_2");
  CHECK_FALSE(graph.contains("exp_1"));
  CHECK(exp(y).name() == "exp_2_");
  x.named("exp_1");
  CHECK(graph["exp_1"].is_same(x));
  graph.verify();
}

TEST_CASE("variables that share their facts are edited one at a time", "[storage]") {
  const Graph graph;
  long_chain(graph.placeholder("x", float32, {2}));
  const Variable a = graph.constant(Tensor::scalar(0.0));
  const Variable b = graph.constant(Tensor::scalar(0.0));
  REQUIRE(&Access::data(a).facts == &Access::data(b).facts);
  CHECK(std::signbit(graph.constant(Tensor::scalar(-0.0)).value().item<double>()));
  thaw(a);
  a.set_value(Tensor::scalar(3.0));
  CHECK(eval(a + b).item<double>() == 3);
  CHECK(b.kind() == VariableKind::constant);
  graph.verify();
}

}  // namespace
}  // namespace dodiff::testing
