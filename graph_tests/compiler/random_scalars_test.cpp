// Random graphs of tiny tensors, with loops, branches and tables that are read and written at computed indices.
#include <cstdlib>
#include <random>

#include "compiler/model.hpp"
#include "dodiff/dodiff.hpp"
#include "support/system.hpp"

namespace dodiff::testing {
namespace {

class RandomScalars {
 public:
  explicit RandomScalars(std::uint64_t seed)
      : random_(seed), table_rows_(std::array<std::int64_t, 3>{5, 20, 50}[below(3)]) {
    scope_ = {.scalars = {model.input({}), model.input({})},
              .vectors = {model.input({2}), model.input({2})},
              .tables = {model.input({table_rows_, 2}), model.input({table_rows_, 2})}};
    add_block(10, 0);
    outputs = {scope_.scalars.back(), scope_.vectors.back(), scope_.tables.back(), pick(scope_.tables)};
  }

  Model model;
  Variables outputs;

 private:
  struct Scope {
    Variables scalars;
    Variables vectors;
    Variables tables;
  };

  std::size_t below(std::size_t count) { return random_() % count; }
  Variable pick(const Variables& from) { return from[from.size() - 1 - (below(3) == 0 ? below(from.size()) : 0)]; }
  Variable scalar() { return pick(scope_.scalars); }
  Variable vector() { return pick(scope_.vectors); }
  Variable table() { return pick(scope_.tables); }
  // The offset keeps it clear of the whole numbers, where rounding could change it.
  Variable index() {
    if (below(5) == 0) return model.graph.constant(Tensor::scalar(static_cast<std::int64_t>(below(5)) - 1));
    return cast(floor(sin(scalar() * 7) * 4.4 + 0.437), int64);
  }
  Variables state() { return {scalar(), vector(), table(), table()}; }

  void keep(const Variables& values) {
    scope_.scalars.push_back(values[0]);
    scope_.vectors.push_back(values[1]);
    scope_.tables.push_back(values[2]);
    if (below(2) == 0) scope_.tables.push_back(values[3]);
  }

  // Builds a body, after which its variables are forgotten.
  Variables inside(const Variables& given, int depth) {
    const Scope outer = scope_;
    if (!given.empty()) keep(given);
    add_block(below(7), depth + 1);
    Variables results = state();
    if (!given.empty() && below(4) != 0) results[3] = given[3];
    scope_ = outer;
    return results;
  }

  void add_control(int depth) {
    const std::size_t choice = below(3);
    if (choice == 0) {
      const auto branch = [&] { return inside({}, depth); };
      keep(cond(sin(scalar() * 5) > 0.123, branch, branch));
    } else if (choice == 1) {
      const auto body = [&](const Variables& carries, const Variables& slices) -> ScanResult {
        Variables given = carries;
        given[1] = given[1] * 0.5 + slices[0];
        const Variables next = inside(given, depth);
        return {next, {below(2) == 0 ? carries[1] : next[1]}};
      };
      // As arguments, these would be drawn in an order that depends on the compiler.
      const Variables initial = state();
      const Variable rows = table();
      const ScanResult loop = scan(body, initial, {rows}, {.reverse = below(2) == 0});
      scope_.tables.push_back(loop.outputs[0]);
      keep(loop.carries);
    } else {
      Variables initial = state();
      initial.push_back(sin(scalar()) * 2.1);
      const auto body = [&](const Variables& carries) {
        Variables next = inside(carries, depth);
        next.push_back(carries[4] + 1);
        return next;
      };
      keep(while_loop([](const Variables& carries) { return carries[4] < 1.567; }, body, initial));
    }
  }

  void add_block(std::size_t length, int depth) {
    for (std::size_t i = 0; i < length; ++i) {
      const Variable a = scalar();
      const Variable v = vector();
      const Variable t = table();
      switch (below(depth < 2 ? 11 : 9)) {
        case 0: scope_.scalars.push_back(tanh(a + scalar()) * 0.8); break;
        case 1: scope_.scalars.push_back(where(a > 0.0123, cos(sum(v)), select(v, 0, 1) / (2 + a * a))); break;
        case 2: scope_.vectors.push_back(softmax(v * a) - 0.3 * flip(vector(), 0)); break;
        case 3: scope_.vectors.push_back(sin(stack({a, norm2(v + 2)}))); break;
        case 4: scope_.vectors.push_back(0.5 * (v + gather(t, index()))); break;
        case 5: scope_.vectors.push_back(tanh(matmul(slice(t, 1, 3), v))); break;
        case 6: scope_.tables.push_back(scatter(t, index(), v)); break;
        case 7: scope_.tables.push_back(scatter_add(t, index(), 0.1 * v)); break;
        case 8: scope_.scalars.push_back(gather(reshape(t, -1), index())); break;
        default: add_control(depth);
      }
    }
  }

  std::mt19937_64 random_;
  std::int64_t table_rows_;
  Scope scope_;
};

TEST_CASE("register programs give the interpreter's results on random graphs") {
  int with_programs = 0;
  constexpr int kSeeds = 120;
  for (std::uint64_t seed = 0; seed < kSeeds; ++seed) {
    CAPTURE(seed);
    RandomScalars made(seed);
    const Model& model = made.model;
    const Variables outputs = seed % 4 == 0 ? model.with_gradients(made.outputs) : made.outputs;
    const Function function = compile(model.inputs, outputs, {}, {.threads = 1});
    const std::vector<Tensor> results = function(model.values);
    CHECK(close(results, compile(model.inputs, outputs, {}, {.optimize = false, .threads = 1})(model.values), 1e-8));
    with_programs += occurrences(function.describe_plan(model.types()), "scalar_program") > 0 ? 1 : 0;

    set_variable("DODIFF_JIT", "0");
    const std::vector<Tensor> interpreted = compile(model.inputs, outputs, {}, {.threads = 1})(model.values);
    set_variable("DODIFF_JIT", "");
    CHECK(same_bits(interpreted, results));
  }
  CHECK(with_programs > kSeeds * 3 / 4);
}

}  // namespace
}  // namespace dodiff::testing
