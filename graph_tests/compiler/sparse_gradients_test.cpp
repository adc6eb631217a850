#include "compiler/tables.hpp"
#include "dodiff/control_flow.hpp"
#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/creation.hpp"
#include "dodiff/ops/dense.hpp"
#include "dodiff/ops/indexing.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/math.hpp"
#include "dodiff/ops/reductions.hpp"
#include "dodiff/ops/scatter.hpp"
#include "dodiff/ops/shape.hpp"
#include "dodiff/vmap.hpp"

namespace dodiff::testing {
namespace {

// One step on a table and a row of state, at a position. It gives the next of both.
using RowStep = std::function<Variables(const Variable& table, const Variable& h, const Variable& at)>;
// Runs steps at some positions, either as a scan or one after another.
using Repeat =
    std::function<Variables(const RowStep& step, const Variable& table, const Variable& h, const Variable& at)>;

Variables unrolled(const RowStep& step, const Variable& table, const Variable& h, const Variable& positions) {
  Variables state{table, h};
  for (std::int64_t i = 0; i < positions.shape()[0].size(); ++i)
    state = step(state[0], state[1], select(positions, 0, i));
  return state;
}

Variables with_table_carried(const RowStep& step, const Variable& table, const Variable& h, const Variable& positions) {
  const auto body = [&](const Variables& c, const Variables& at) {
    return ScanResult{.carries = step(c[0], c[1], at[0])};
  };
  return scan(body, {table, h}, {positions}).carries;
}

Variables with_table_captured(const RowStep& step, const Variable& table, const Variable& h,
                              const Variable& positions) {
  const auto body = [&](const Variables& c, const Variables& at) {
    return ScanResult{.carries = {step(table, c[0], at[0])[1]}};
  };
  return {table, scan(body, {h}, {positions}).carries[0]};
}

Variables look_up(const Variable& t, const Variable& h, const Variable& at) { return {t, sin(h * gather(t, at) + 1)}; }

Variables rewrite_row(const Variable& t, const Variable& h, const Variable& at) {
  const Variable next = sin(h * gather(t, at + 1) + 1);
  return {scatter(t, at, next * gather(t, at)), next};
}

Variables branch(const RowStep& step, const Variable& t, const Variable& h, const Variable& at) {
  return cond(at > 0, [&] { return step(t, h, at); }, [&] { return Variables{t, h * 0.9}; });
}

// A loss, its gradient, a tangent and a Hessian-vector product.
Variables derivatives_of(const Variables& state, const Variable& table) {
  const Variable loss = sum(square(state[1])) + sum(sin(slice(state[0], 0, 6)));
  const Variable gradient = grad(loss, table);
  return {loss, gradient, jvp({loss}, {table}, {table})[0], grad(sum(square(gradient)), table)};
}

std::string tensor_plan(const Model& model, const Variables& outputs) {
  const WithoutPrograms tensors_only;
  return compile(model.inputs, outputs).describe_plan(model.types());
}

// The loop must agree with the same steps in a row, and must neither pass over the table nor stack it.
void check_sparse(const std::string& name, const RowStep& step, const Repeat& repeat, std::size_t sparse_results = 4) {
  constexpr std::int64_t kSteps = 14;
  for (const bool is_named : {false, true}) {
    TableModel model(is_named);
    const Variable h = model.input({8});
    const Variable positions = model.positions({kSteps});
    const Variables outputs = derivatives_of(repeat(step, model.table, h, positions), model.table);
    const Function function = compile(model.inputs, outputs);
    const std::string plan =
        tensor_plan(model, {outputs.begin(), outputs.begin() + static_cast<std::ptrdiff_t>(sparse_results)});
    INFO(name << (is_named ? ", with named rows" : ""));
    CHECK(dense_steps(plan).empty());
    CHECK(tables_in_arena(plan) < 12);
    if (is_named) {
      CHECK(
          close(function(model.values), compile(model.inputs, outputs, {}, {.optimize = false})(model.values), 1e-10));
    } else {
      const Variables expected = derivatives_of(unrolled(step, model.table, h, positions), model.table);
      CHECK(
          close(function(model.values), compile(model.inputs, expected, {}, {.optimize = false})(model.values), 1e-10));
    }
  }
}

TEST_CASE("the gradient of a lookup in a loop adds only to its rows", "[sparse_gradients]") {
  const auto reading = [](const std::function<Variable(const Variable&, const Variable&)>& read) -> RowStep {
    return [read](auto& t, auto& h, auto& at) { return Variables{t, sin(h * read(t, at) + 1)}; };
  };
  const std::vector<std::pair<std::string, RowStep>> steps{
      {"gather", look_up},
      {"twice", reading([](auto& t, auto& at) { return gather(t, at) * embedding(t, abs(at)); })},
      {"elements", reading([](auto& t, auto& at) { return sum(gather_elements(t, reshape(at, {1, 1})), 0); })},
      {"coordinates", reading([](auto& t, auto& at) { return gather_nd(t, stack({at, at})) + gather(t, at); })},
      {"window", reading([](auto& t, auto& at) { return sum(dynamic_slice(t, abs(at), 2), 0); })},
      {"slices",
       reading([](auto& t, auto& at) { return select(t, 0, -2) * gather(t, at) + sum(slice(t, {1, 2}, {3, 5})); })},
      {"computed table", reading([](auto& t, auto& at) { return gather(transpose(tanh(t) * 2), at, 1); })},
      {"branch", [](auto& t, auto& h, auto& at) { return Variables{t, branch(look_up, t, h, at)[1]}; }},
      {"inner loop", [](auto& t, auto& h, auto& at) { return with_table_captured(look_up, t, h, stack({at, -at})); }},
      {"branch in an inner loop, on a computed table",
       [](auto& t, auto& h, auto& at) {
         const RowStep inner = [](auto& u, auto& g, auto& i) { return branch(look_up, u * 2, g, i); };
         return with_table_captured(inner, t, h, stack({at, -at}));
       }},
  };
  for (const auto& [name, step] : steps) check_sparse(name, step, with_table_captured);
}

TEST_CASE("the gradient of a loop that writes rows saves rows, and not the table", "[sparse_gradients]") {
  const auto combining = [](ScatterMode mode) -> RowStep {
    return [mode](auto& t, auto& h, auto& at) {
      const Variable next = look_up(t, h, at)[1];
      return Variables{scatter(t, stack({at, at + 1, -at}), stack({next, h, next * h}), 0, mode), next};
    };
  };
  const std::vector<std::pair<std::string, RowStep>> steps{
      {"read and write", rewrite_row},
      {"read the old value last",
       [](auto& t, auto& h, auto& at) {
         const Variable next = scatter(t, at, h);
         return Variables{next, look_up(t, h, at)[1]};
       }},
      {"read the new value", [](auto& t, auto& h, auto& at) { return look_up(scatter_add(t, at, h), h, at); }},
      {"window",
       [](auto& t, auto& h, auto& at) {
         return Variables{dynamic_update_slice(t, abs(at), square(dynamic_slice(t, abs(at) + 1, 2)) + h), h};
       }},
      {"repeated", combining(ScatterMode::replace)},
      {"maximum", combining(ScatterMode::max)},
      {"product", combining(ScatterMode::multiply)},
      {"quotient", [](auto& t, auto& h, auto& at) { return look_up(scatter_divide(t, at, h + 2), h, at); }},
      {"branch", [](auto& t, auto& h, auto& at) { return branch(rewrite_row, t, h, at); }},
      {"inner loop",
       [](auto& t, auto& h, auto& at) { return with_table_carried(rewrite_row, t, h, stack({at, -at})); }},
      {"inner loop that only reads",
       [](auto& t, auto& h, auto& at) {
         return rewrite_row(t, with_table_captured(look_up, t, h, stack({at, -at}))[1], at);
       }},
  };
  for (const auto& [name, step] : steps) check_sparse(name, step, with_table_carried);

  // A derivative of this gradient follows the writes twice, and adds the two tables.
  const RowStep read_after_write = [](auto& t, auto& h, auto& at) { return look_up(rewrite_row(t, h, at)[0], h, at); };
  check_sparse(
      "read after a write in a branch", [&](auto& t, auto& h, auto& at) { return branch(read_after_write, t, h, at); },
      with_table_carried, 3);
}

TEST_CASE("higher derivatives of lookups in an inner while loop stack no table", "[sparse_gradients]") {
  // It runs twice, once or not at all.
  const RowStep in_while_loop = [](auto& t, auto& h, auto& at) {
    const auto step = [&](const Variables& c) { return Variables{look_up(t, c[0], c[1])[1], c[1] + 2}; };
    return Variables{t, while_loop([](const Variables& c) { return c[1] < 2; }, step, {h, maximum(at, -2)})[0]};
  };
  const RowStep in_branch = [&](auto& t, auto& h, auto& at) { return branch(in_while_loop, t, h, at + 3); };
  const RowStep& step = GENERATE(false, true) ? in_branch : in_while_loop;
  TableModel model(GENERATE(false, true));
  const Variable h = model.input({8});
  const Variable positions = model.positions({60});
  const auto derivatives = [&](const Repeat& repeat, const Variable& at) {
    Variables outputs = derivatives_of(repeat(step, model.table, h, at), model.table);
    outputs.push_back(jvp({outputs[1]}, {model.table}, {model.table})[0]);
    return outputs;
  };
  CHECK(tables_in_arena(tensor_plan(model, derivatives(with_table_captured, positions))) < 20);
  const Variable few = slice(positions, 0, 4);
  CHECK(close(compile(model.inputs, derivatives(with_table_captured, few))(model.values),
              compile(model.inputs, derivatives(unrolled, few), {}, {.optimize = false})(model.values), 1e-10));
}

TEST_CASE("lookups in a loop stay sparse under vmap, inside and outside the gradient", "[sparse_gradients]") {
  TableModel model;
  const Variable h = model.input({8});
  const Variable positions = model.positions({3, 14});
  const bool writes = GENERATE(false, true);
  const auto loss = [&](const Variables& at) {
    return sum(writes ? with_table_carried(rewrite_row, model.table, h, at[0])[1]
                      : with_table_captured(look_up, model.table, h, at[0])[1]);
  };
  const Variable each = per_sample_grad(loss, {positions}, {model.table})[0];
  const Variable total =
      grad(sum(vmap([&](const Variables& at) { return Variables{loss(at)}; }, {positions})[0]), model.table);
  const std::string plan = model.plan({each, total});
  CHECK(dense_steps(plan).empty());
  CHECK(tables_in_arena(plan) < 14);
  const std::vector<Tensor> results = compile(model.inputs, {sum(each, 0), total})(model.values);
  CHECK(close(results[0], results[1], 1e-10));
}

TEST_CASE("samples that take different sides or stop early touch only rows of their tables", "[sparse_gradients]") {
  const RowStep every_kind = [](auto& t, auto& h, auto& at) {
    const Variables next = rewrite_row(t, h, at);
    const Variable table = scatter_multiply(scatter_max(scatter_add(next[0], at, h), at + 1, h), at, h + 1);
    return look_up(scatter_nd(table, stack({at, at}), sum(h)), next[1] + select(t, 0, 0), at);
  };
  const RowStep in_branch = [&](auto& t, auto& h, auto& at) { return branch(every_kind, t, h, at); };
  const RowStep in_while_loop = [&](auto& t, auto& h, auto& at) {
    const auto step = [&](const Variables& c) {
      Variables next = in_branch(c[0], c[1], c[2]);
      next.push_back(c[2] + 1);
      return next;
    };
    return while_loop([](const Variables& c) { return c[2] < 3; }, step, {t, h, at});
  };
  const bool is_ragged = GENERATE(false, true);
  TableModel model;
  const Variable h = model.input({8});
  const Variable positions = model.positions({4, 5});
  const auto run = [&](const Variables& at) {
    const Variables state = is_ragged ? in_while_loop(model.table, h, select(at[0], 0, 0))
                                      : with_table_carried(in_branch, model.table, h, at[0]);
    return Variables{state[0], state[1]};
  };
  Variables batched = vmap(run, {positions});
  CHECK(dense_steps(model.plan(batched)).empty());
  Variables tables;
  Variables rows;
  for (int i = 0; i < 4; ++i) {
    const Variables state = run({select(positions, 0, i)});
    tables.push_back(state[0]);
    rows.push_back(state[1]);
  }
  Variables expected{stack(tables), stack(rows)};
  for (Variables* state : {&batched, &expected})
    state->push_back(grad(sum(sin((*state)[0])) + sum((*state)[1]), model.table));
  CHECK(close(compile(model.inputs, batched)(model.values), compile(model.inputs, expected)(model.values), 1e-10));
}

TEST_CASE("a half-precision table is read and written without converting all of it", "[sparse_gradients]") {
  TableModel model;
  const Variable table = cast(model.table, GENERATE(float16, bfloat16));
  const RowStep step = [](auto& t, auto& h, auto& at) {
    const Variables next = rewrite_row(t, h, at);
    return Variables{scatter_add(dynamic_update_slice(next[0], at, expand_dims(h, 0)), at + 1, h), next[1]};
  };
  const Variables state = with_table_carried(step, table, cast(model.input({8}), table.dtype()), model.positions({14}));
  const Variables outputs{state[0], grad(sum(state[1]), model.table)};
  const Function function = compile(model.inputs, outputs);
  CHECK(dense_steps(tensor_plan(model, outputs)).empty());
  CHECK(close(function(model.values), compile(model.inputs, outputs, {}, {.optimize = false})(model.values), 2e-2));
}

}  // namespace
}  // namespace dodiff::testing
