// Running out of memory, and exceptions from users' ops.
#include <optional>

#include "compiler/model.hpp"
#include "dodiff/control_flow.hpp"
#include "dodiff/io.hpp"
#include "dodiff/op.hpp"
#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/math.hpp"
#include "dodiff/ops/matmul.hpp"
#include "dodiff/ops/random.hpp"
#include "dodiff/ops/reductions.hpp"
#include "dodiff/ops/shape.hpp"
#include "dodiff/optimizers.hpp"
#include "function/allocations.hpp"
#include "support/scratch.hpp"

namespace dodiff::testing {
namespace {

// Runs its action short of memory, and tells whether that threw.
using Starved = std::function<bool(const std::function<void()>& action)>;

// Repeats a trial, refusing each allocation of its action in turn: by turns that one alone, and all from there on.
void for_each_allocation(const std::function<void(const Starved&)>& trial) {
  int failures = 0;
  bool struck = true;
  for (std::size_t granted = 0; struck; ++granted) {
    CAPTURE(granted);
    trial([&](const std::function<void()>& action) {
      std::exception_ptr error;
      {
        const MemoryShortage shortage(granted, granted % 2 == 0 ? 1 : std::size_t{1} << 30U);
        try {
          action();
        } catch (...) {
          error = std::current_exception();
        }
        struck = shortage.has_struck();
      }
      if (error) CHECK_THROWS_WITH(std::rethrow_exception(error), says("out of memory") || says("bad_alloc"));
      failures += error ? 1 : 0;
      return error != nullptr;
    });
  }
  CHECK(failures > 0);
}

struct Regression {
  Variable loss() const { return sum(matmul(x, w) * random_uniform(graph, float64, 2) + b); }
  Function step(const CompileOptions& options) const {
    const Variable value = loss();
    return compile({x}, {value}, {{w, w - grad(value, w)}, {b, b * 0.5}}, options);
  }
  std::vector<Tensor> stored() const { return {w.value(), b.value(), graph["random_state"].value()}; }

  Graph graph;
  Variable x = graph.placeholder("x", float64, {"batch", 3});
  Variable w = graph.parameter("w", Tensor::uniform(float64, {3, 2}, 1));
  Variable b = graph.parameter("b", Tensor::uniform(float64, {2}, 2));
  Tensor batch = Tensor::uniform(float64, {4, 3}, 3);
};

struct Refusal {
  int code;
};

// A copy of x, which throws what is no std::exception if the last element is negative.
Variable refusing_negatives(const Variable& x) {
  static const OpDef& record = register_op({
      .name = "refuses_negatives",
      .infer = same_as_input,
      .kernel = [](const KernelContext& op) -> Kernel {
        const auto run = [count = op.sizes(0)[0]](const KernelCall& call) {
          call.for_each_block(count, [&](std::int64_t i, std::byte*) {
            if (call.input<double>(0)[i] < 0) throw Refusal{7};  // NOLINT(*-exception-baseclass)
            call.output<double>()[i] = call.input<double>(0)[i];
          });
        };
        return {.run = run, .parallel = true};
      },
  });
  return apply_op(record.name, {x});
}

}  // namespace

TEST_CASE("a graph that runs out of memory while it is built stays usable", "[failure]") {
  const auto build = [](const Regression& model) {
    const NameScope scope = model.graph.scope("a scope with a long name");
    const Variable flat = reshape(model.x, {Dim("batch") * 3}).named("flat");
    const std::function<Variable()> otherwise = [&] { return sum(split(model.b, 2)[1]); };
    return cond(sum(flat) > 0, [&] { return sum(model.w); }, otherwise);
  };
  for_each_allocation([&](const Starved& starved) {
    const Regression model;
    starved([&] { build(model); });
    model.graph.verify();
    CHECK(close(eval(sum(model.x * 2).named("again"), {{model.x, model.batch}}),
                eval(sum(model.graph.constant(model.batch)) * 2)));
    CHECK(model.graph.contains("again"));
  });
}

TEST_CASE("grad and compile that run out of memory leave the graph as it was", "[failure]") {
  const bool differentiates = GENERATE(true, false);
  for_each_allocation([&](const Starved& starved) {
    CAPTURE(differentiates);
    const Regression model;
    const Variables outputs{model.loss(), model.w + 1};
    const std::string before = to_json(model.graph);
    const bool failed = starved([&] {
      if (differentiates) grad(outputs[0], model.w);
      if (!differentiates) compile({model.x}, {outputs[1], outputs[0]});
    });
    model.graph.verify();
    CHECK((to_json(model.graph) == before) == failed);
  });
}

TEST_CASE("a call that runs out of memory updates nothing, and can be made again", "[failure]") {
  const CompileOptions options{.optimize = GENERATE(true, false)};
  const bool is_first = GENERATE(true, false);
  const Regression reference;
  const Function reference_step = reference.step(options);
  if (!is_first) reference_step(reference.batch);
  const std::vector<Tensor> before = reference.stored();
  const std::vector<Tensor> results = reference_step(reference.batch);
  for_each_allocation([&](const Starved& starved) {
    const Regression model;
    const Function step = model.step(options);
    // Results that are held make the next call allocate.
    std::optional<Results> held;
    if (!is_first) held = step(model.batch);
    if (starved([&] { held = step(model.batch); })) {
      CHECK(same_bits(model.stored(), before));
      held = step(model.batch);
    }
    CHECK(same_bits(*held, results));
    CHECK(same_bits(model.stored(), reference.stored()));
  });
}

TEST_CASE("a profile that runs out of memory makes all of an update or none", "[failure]") {
  const Regression reference;
  const Function reference_step = reference.step({});
  reference_step(reference.batch);
  const std::vector<Tensor> before = reference.stored();
  reference_step(reference.batch);
  for_each_allocation([&](const Starved& starved) {
    const Regression model;
    const Function step = model.step({});
    step(model.batch);
    const bool failed = starved([&] { step.profile({&model.batch, 1}, 1); });
    if (failed && same_bits(model.stored(), before)) step(model.batch);
    CHECK(same_bits(model.stored(), reference.stored()));
  });
}

TEST_CASE("eval that runs out of memory can be called again", "[failure]") {
  const Regression model;
  const Variable y = sum(tanh(matmul(model.x, model.w)));
  const Feeds feeds{{model.x, model.batch}};
  const Tensor expected = eval(y, feeds);
  for_each_allocation([&](const Starved& starved) {
    eval(y, {{model.x, Tensor::zeros(float64, {1, 3})}});
    starved([&] { eval(y, feeds); });
    CHECK(same_bits(eval(y, feeds), expected));
  });
}

TEST_CASE("a save that runs out of memory leaves the earlier model, and a load can be made again", "[failure]") {
  const ScratchFolder folder;
  const std::string path = folder.path("model.json");
  const SaveOptions options{.max_inline_elements = 2};
  const Regression model;
  model.loss();
  save(model.graph, path, options);
  const std::string earlier = to_json(model.graph);
  for_each_allocation([&](const Starved& starved) {
    std::optional<Graph> loaded;
    if (!starved([&] { loaded = load(path); })) CHECK(to_json(*loaded) == earlier);
  });
  model.w.set_value(Tensor::zeros(float64, {3, 2}));
  for_each_allocation([&](const Starved& starved) {
    const bool failed = starved([&] { save(model.graph, path, options); });
    CHECK(to_json(load(path)) == (failed ? earlier : to_json(model.graph)));
    CHECK(folder.names().size() == 2);
  });
}

TEST_CASE("a kernel's table that is larger than any memory fails before it is filled", "[failure]") {
  const Graph graph;
  const Variable x = graph.placeholder("x", float32, {1, "length"});
  const auto plan = [&](const Variable& y, std::int64_t length) {
    return compile({x}, {y}).describe_plan({{.dtype = float32, .shape = {1, length}}});
  };
  constexpr std::int64_t kHuge = std::int64_t{1} << 47;
  const Variable shrunk = apply_op("resize", {x}, {{"sizes", 2}, {"mode", "cubic"}, {"antialias", true}});
  CHECK_THROWS_WITH(plan(shrunk, kHuge), says("out of memory") || says("bad_alloc"));
  CHECK_THROWS_WITH(plan(apply_op("resize", {x}, {{"sizes", kHuge}}), 2), says("out of memory") || says("bad_alloc"));
}

TEST_CASE("a tensor larger than any memory is an error that names its size", "[failure]") {
  const Regression model;
  const Variable count = model.graph.placeholder("count", int64, {1});
  const Function step = compile({count}, {cumsum(broadcast_to(sum(model.b), count))}, {{model.b, model.b + 1}},
                                {.optimize = GENERATE(true, false)});
  const Tensor before = model.b.value();
  CHECK_THROWS_WITH(step(Tensor({1}, Sizes{std::int64_t{1} << 47})), says("out of memory") && says("bytes"));
  CHECK(same_bits(model.b.value(), before));
  CHECK(step(Tensor({1}, Sizes{3}))[0].element_count() == 3);
}

TEST_CASE("a user's exception arrives as it was thrown, from any thread, and updates nothing", "[failure][threads]") {
  const CompileOptions options{.optimize = GENERATE(true, false), .threads = GENERATE(1, 3)};
  const bool in_loop = GENERATE(true, false);
  const Graph graph;
  const Variable x = graph.placeholder("x", float64, {64});
  const Variable early = graph.parameter("early", Tensor::zeros(float64, {64}));
  const Variable late = graph.parameter("late", Tensor::zeros(float64, {64}));
  const ScanBody body = [](const Variables& carries, const Variables&) -> ScanResult {
    return {.carries = {refusing_negatives(carries[0])}};
  };
  const Variable next_early = early + 1;
  const Variable checked = in_loop ? scan(body, {x}, {}, {.length = 2}).carries[0] : refusing_negatives(x);
  const Function step = compile({x}, {}, {{early, next_early}, {late, late + checked}}, options);
  const Tensor ones = Tensor::full(float64, {64}, 1);
  const Tensor bad = ones.clone();
  bad.data<double>()[63] = -1;
  step(ones);
  CHECK_THROWS_AS(step(bad), Refusal);
  CHECK_THROWS_AS(eval(checked, {{x, bad}}, {.threads = options.threads}), Refusal);
  CHECK(same_bits({early.value(), late.value(), eval(checked, {{x, ones}})}, {ones, ones, ones}));
  step(ones);
  CHECK(same_bits(late.value(), Tensor::full(float64, {64}, 2)));
}

}  // namespace dodiff::testing
