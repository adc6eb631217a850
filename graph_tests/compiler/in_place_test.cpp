#include <random>

#include "compiler/tables.hpp"
#include "dodiff/control_flow.hpp"
#include "dodiff/error.hpp"
#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/creation.hpp"
#include "dodiff/ops/indexing.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/math.hpp"
#include "dodiff/ops/reductions.hpp"
#include "dodiff/ops/scatter.hpp"
#include "dodiff/ops/shape.hpp"
#include "graph/cell.hpp"
#include "graph/graph_data.hpp"

namespace dodiff::testing {
namespace {

using TableStep = std::function<Variable(const Variable& table, const Variable& at)>;

Variable bump_row(const Variable& table, const Variable& at) { return scatter(table, at, tanh(gather(table, at) + 1)); }

Variable scan_table(const TableStep& step, const Variable& table, const Variable& positions) {
  const auto body = [&](const Variables& c, const Variables& at) { return ScanResult{.carries = {step(c[0], at[0])}}; };
  return scan(body, {table}, {positions}).carries[0];
}

// Steps at the positions from `at` up to 3.
Variable count_up(const TableStep& step, const Variable& table, const Variable& at) {
  return while_loop([](const Variables& c) { return c[1] < 3; },
                    [&](const Variables& c) { return Variables{step(c[0], c[1]), c[1] + 1}; }, {table, at})[0];
}

TEST_CASE("a loop writes rows of a carry in place", "[in_place]") {
  const std::vector<std::pair<std::string, TableStep>> steps{
      {"scatter", bump_row},
      {"window", [](auto& t, auto& at) { return dynamic_update_slice(t, abs(at), dynamic_slice(t, abs(at) + 1, 3)); }},
      {"chain",
       [](auto& t, auto& at) {
         return scatter_max(scatter_add(bump_row(t, at), at + 1, gather(t, at + 2)), at, gather(t, at));
       }},
      {"elements",
       [](auto& t, auto& at) {
         const Variable row = reshape(at, {1, 1});
         return scatter_elements(t, row, exp(gather_elements(t, row)));
       }},
      {"coordinates",
       [](auto& t, auto& at) { return scatter_nd(t, stack({at, at}), gather_nd(t, stack({at + 1, at})) + 1); }},
      {"a view as the update", [](auto& t, auto& at) { return scatter(t, at, select(t, 0, 2)); }},
      {"a view that is read late",
       [](auto& t, auto& at) {
         const Variable next = bump_row(t, at);
         return scatter_add(next, at, gather(next, at) * select(t, 0, 1));
       }},
      {"branch",
       [](auto& t, auto& at) { return cond(at > 0, [&] { return bump_row(t, at); }, [&] { return Variable(t); }); }},
      {"inner scan", [](auto& t, auto& at) { return scan_table(bump_row, t, stack({at, at + 1, at})); }},
      {"inner scan without steps",
       [](auto& t, auto& at) { return scan_table(bump_row, bump_row(t, at), slice(stack({at}), 0, 0)); }},
      {"inner while loop", [](auto& t, auto& at) { return count_up(bump_row, t, at); }},
  };
  for (const auto& [name, step] : steps) {
    TableModel model;
    const Variable positions = model.positions({6});
    for (const Variable& last :
         {scan_table(step, model.table, positions), count_up(step, model.table, select(positions, 0, 0) * 0 - 2)}) {
      const std::string plan = model.plan({last});
      INFO(name << "\n" << plan);
      CHECK(tables_in_arena(plan) == 0);
      CHECK(dense_steps(plan).empty());
    }
  }
}

TEST_CASE("a carry's readers run before its writer", "[in_place]") {
  TableModel model;
  const auto step = [](const Variables& c, const Variables& at) {
    const Variable first = scatter(c[0], at[0], gather(c[1], at[0]));
    const Variable second = c[1] * 0.5;
    return ScanResult{.carries = {first, second}, .outputs = {gather(c[0], at[0]) + gather(c[1], at[0] + 1)}};
  };
  const ScanResult loop = scan(step, {model.table, model.input({kTableRows, 8})}, {model.positions({6})});
  CHECK(tables_in_arena(model.plan({loop.carries[0], loop.carries[1], loop.outputs[0]})) == 0);
}

TEST_CASE("a chain of scatters copies its table once", "[in_place]") {
  TableModel model;
  const Variable positions = model.positions({4});
  Variable table = model.table;
  for (int i = 0; i < 4; ++i) table = bump_row(table, select(positions, 0, i));
  CHECK(tables_in_arena(model.plan({table})) == 0);
}

// Random steps on two tables, which read old and new versions in any order.
class RandomSteps {
 public:
  explicit RandomSteps(unsigned seed) : random_(seed) {}

  Variables add(Variables tables, const Variable& at, int depth) {
    Variables versions = tables;
    for (std::size_t count = 1 + below(4); count > 0; --count) {
      if (depth > 0 && below(3) == 0) {
        tables = nested(tables, at, depth - 1);
      } else {
        Variable& table = tables[below(2)];
        table = changed(table, versions[below(versions.size())], at);
      }
      versions.insert(versions.end(), tables.begin(), tables.end());
    }
    if (below(5) == 0) tables[below(2)] = versions[below(versions.size())];
    return tables;
  }

 private:
  std::size_t below(std::size_t count) { return random_() % count; }

  Variable changed(const Variable& table, const Variable& other, const Variable& at) {
    switch (below(7)) {
      case 0: return flip(table, 0);
      case 1: return tanh(table + other);
      case 2: return scatter(table, at, select(other, 0, 1));
      case 3: return scatter_add(table, stack({at, at}), slice(other, 0, 2) * 0.25);
      case 4: return reshape(bump_row(reshape(table, -1), at), table.shape());
      default: return scatter(table, at, tanh(gather(other, at + 1) + 1));
    }
  }

  Variables nested(const Variables& tables, const Variable& at, int depth) {
    if (below(2) == 0) {
      const bool passes = below(2) == 0;
      return cond(
          at > 0, [&] { return add(tables, at, depth); }, [&] { return passes ? tables : add(tables, at, depth); });
    }
    const auto step = [&](const Variables& c, const Variables& slices) {
      Variables next = add(c, slices[0], depth);
      if (below(4) == 0) next[0] = scatter_add(next[0], slices[0], gather(tables[0], at) * 0.25);
      return ScanResult{.carries = next};
    };
    return scan(step, tables, {below(2) == 0 ? stack({at, -at}) : stack({at, -at, at})}).carries;
  }

  std::mt19937 random_;
};

TEST_CASE("working in place changes no result of a random loop", "[in_place]") {
  for (unsigned seed = 0; seed < 60; ++seed) {
    INFO("seed " << seed);
    TableModel model;
    RandomSteps steps(seed);
    const auto step = [&](const Variables& c, const Variables& at) {
      return ScanResult{.carries = steps.add(c, at[0], 2), .outputs = {gather(c[1], at[0])}};
    };
    const ScanResult loop = scan(step, {model.input({64, 8}), model.input({64, 8})}, {model.positions({5})});
    model.plan({loop.carries[0], loop.carries[1], loop.outputs[0]});
  }
}

TEST_CASE("a body whose sizes depend on the data may update its carry in place", "[in_place]") {
  TableModel model;
  const bool reads_late = GENERATE(false, true);
  const auto step = [&](const Variables& c, const Variables& at) {
    const Variable rows = boolean_mask(at[0], at[0] > 0);
    const Variable next = scatter_add(c[0], rows, gather(c[0], rows));
    const Variable read = gather(c[0], argmax(gather(next, sum(rows) * 0 + 1)));
    return ScanResult{.carries = {next}, .outputs = {reads_late ? read : sum(rows)}};
  };
  const ScanResult loop = scan(step, {model.table}, {model.positions({5, 4})});
  model.plan({loop.carries[0], loop.outputs[0]});
}

TEST_CASE("rows of a state are written in place, and taken back if the call fails", "[in_place]") {
  const Graph g;
  const Tensor start = Tensor::uniform(float32, {kTableRows, 4}, 1);
  const Variable keys = g.state("keys", start.clone());
  const Variable sums = g.state("sums", start.clone());
  const Variable at = g.placeholder("at", int64, {2});
  const Variable read = g.placeholder("read", int64, {});
  const Variable new_keys = bump_row(bump_row(keys, at), at);
  const Variable new_sums = scatter_add(sums, at, gather(new_keys, at));
  const Variables outputs{gather(new_sums, read)};
  const Function step = compile({at, read}, outputs, {{keys, new_keys}, {sums, new_sums}});
  const std::vector<Tensor> expected =
      compile({at, read}, {new_keys, new_sums})(Tensor({2}, Sizes{3, 3}), Tensor::scalar(std::int64_t{0}));
  const auto stored = [&]() -> const void* { return Access::data(keys).cell->value.bytes(); };
  const void* const memory = stored();

  CHECK_THROWS_WITH(step(Tensor({2}, Sizes{3, 3}), Tensor::scalar(kTableRows)), says("out of range"));
  CHECK_THROWS_WITH(step(Tensor({2}, Sizes{3, kTableRows}), Tensor::scalar(std::int64_t{0})), says("out of range"));
  CHECK(same_bits({keys.value(), sums.value()}, {start, start}));
  step(Tensor({2}, Sizes{3, 3}), Tensor::scalar(std::int64_t{0}));
  CHECK(same_bits({keys.value(), sums.value()}, expected));
  CHECK(stored() == memory);

  const Tensor held = keys.value();
  step(Tensor({2}, Sizes{5, 6}), Tensor::scalar(std::int64_t{0}));
  CHECK(same_bits(held, expected[0]));
}

}  // namespace
}  // namespace dodiff::testing
