#include "transforms/random_graph.hpp"

#include <cstdlib>

#include "dodiff/compile.hpp"
#include "dodiff/io.hpp"
#include "dodiff/vmap.hpp"
#include "support/catch.hpp"
#include "transforms/helpers.hpp"

// DODIFF_GRAPHS sets how many graphs each test tries, and DODIFF_FIRST_SEED the first one's seed.
namespace dodiff::testing {
namespace {

constexpr double kTolerance = 1e-9;

std::uint64_t setting(const char* name, std::uint64_t fallback) {
  const char* text = std::getenv(name);
  return text == nullptr ? fallback : std::stoull(text);
}

void for_each_graph(const std::function<void(const RandomGraph&)>& check) {
  const std::uint64_t first = setting("DODIFF_FIRST_SEED", 0);
  for (std::uint64_t seed = first; seed < first + setting("DODIFF_GRAPHS", 300); ++seed) {
    INFO("DODIFF_FIRST_SEED=" << seed);
    CHECK_NOTHROW(check(RandomGraph(seed)));
  }
}

// A direction that is no constant tensor, whatever the shape.
Variables directions_for(const Variables& variables) {
  Variables directions;
  for (const Variable& variable : variables) {
    const Variable places = cast(arange(variable.graph(), element_count(variable)), float64);
    directions.push_back(reshape(cos(places * 1.7 + static_cast<double>(directions.size())), shape_of(variable)));
  }
  return directions;
}

Variable dot(const Variables& a, const Variables& b) {
  Variable total = sum(a[0] * b[0]);
  for (std::size_t i = 1; i < a.size(); ++i) total += sum(a[i] * b[i]);
  return total;
}

// The random function on placeholders, but for a first input of static shape, which is a parameter.
struct Instance {
  explicit Instance(const RandomGraph& random) : function(random) {
    for (std::size_t i = 0; i < function.input_count(); ++i) {
      const bool is_stored = i == 0 && function.shape(i).is_static();
      xs.push_back(is_stored ? graph.parameter("", function.value(i))
                             : graph.placeholder("", float64, function.shape(i)));
    }
    ys = function(xs);
    cotangents = directions_for(ys);
    gradients = vjp(ys, xs, cotangents);
  }

  // The results, and first and second derivatives.
  Variables everything() const {
    Variables all = vjp(gradients, xs, directions_for(xs));
    all.insert(all.end(), gradients.begin(), gradients.end());
    all.insert(all.end(), ys.begin(), ys.end());
    return all;
  }

  Tensors values(int variant) const {
    Tensors all;
    for (std::size_t i = graph.parameters().size(); i < xs.size(); ++i) all.push_back(function.value(i, variant));
    return all;
  }

  Feeds feeds(const Graph& of, int variant = 0) const {
    Feeds all;
    for (const Tensor& value : values(variant)) all.push_back({of[graph.placeholders()[all.size()].name()], value});
    return all;
  }

  const RandomGraph& function;
  Graph graph;
  Variables xs;
  Variables ys;
  Variables cotangents;
  Variables gradients;
};

}  // namespace

TEST_CASE("random graphs: optimised equals unoptimised", "[random][optimised]") {
  for_each_graph([](const RandomGraph& function) {
    const Instance instance(function);
    const Graph& graph = instance.graph;
    const Function forward = compile(graph.placeholders(), instance.ys);
    CHECK(close(forward(instance.values(0)), eval(instance.ys, instance.feeds(graph)), kTolerance));
    if (function.is_large()) {
      const auto on = [&](int threads) {
        return compile(graph.placeholders(), instance.gradients, {}, {.threads = threads});
      };
      CHECK(same_bits(on(1)(instance.values(0)), on(3)(instance.values(0))));
    }

    const Variables all = instance.everything();
    const Variable stepped = instance.xs[0] - 0.01 * tanh(instance.gradients[0]);
    const Updates updates = graph.parameters().empty() ? Updates() : Updates{{instance.xs[0], stepped}};
    const Function step = compile(graph.placeholders(), all, updates);
    for (const int variant : {0, 1}) {
      const Tensors expected = eval(all, instance.feeds(graph, variant));
      const Tensor expected_update = eval(stepped, instance.feeds(graph, variant));
      CHECK(close(step(instance.values(variant)), expected, kTolerance));
      if (!updates.empty()) CHECK(close(instance.xs[0].value(), expected_update, kTolerance));
    }
  });
}

TEST_CASE("random graphs: first and second derivatives match finite differences", "[random][differences]") {
  std::int64_t checked = 0;
  std::int64_t skipped = 0;
  for_each_graph([&](const RandomGraph& function) {
    // The inputs move in a plane, so that two numbers try all of their elements.
    const Graph graph;
    const Variable offsets = graph.parameter("offsets", reals({0, 0}));
    Variables inputs;
    Feeds feeds;
    for (std::size_t i = 0; i < function.input_count(); ++i) {
      const Variable point = graph.placeholder("", float64, function.shape(i));
      feeds.push_back({point, function.value(i)});
      const Variables plane = directions_for({point, point});
      inputs.push_back(point + select(offsets, 0, 0) * plane[0] + select(offsets, 0, 1) * plane[1]);
    }
    const Variables ys = function(inputs);
    const GradientCheck check = check_gradients(dot(ys, directions_for(ys)), {offsets}, feeds, {.order = 2});
    INFO(to_string(check));
    CHECK(check.passed);
    checked += check.checked;
    skipped += check.skipped;
  });
  CHECK(skipped <= 4 + (checked / 50));
}

TEST_CASE("random graphs: jvp is the adjoint of vjp", "[random][adjoint]") {
  for_each_graph([](const RandomGraph& function) {
    const Instance instance(function);
    const Variables tangents = directions_for(instance.xs);
    const Variables pushed = jvp(instance.ys, instance.xs, tangents);
    const Tensors sides =
        eval({dot(pushed, instance.cotangents), dot(tangents, instance.gradients)}, instance.feeds(instance.graph));
    CHECK(close(sides[0], sides[1], kTolerance));
    CHECK(close(compile(instance.graph.placeholders(), pushed)(instance.values(0)),
                eval(pushed, instance.feeds(instance.graph)), kTolerance));
    instance.graph.verify();
  });
}

TEST_CASE("random graphs: vmap equals a loop", "[random][vmap]") {
  for_each_graph([](const RandomGraph& function) {
    constexpr std::int64_t kSamples = 2;
    const Graph graph;
    Variables inputs;
    Variables batches;
    Feeds feeds;
    for (std::size_t i = 0; i < function.input_count(); ++i) {
      Dims dims = function.shape(i).dims();
      Sizes sizes = function.value(i).shape();
      const bool batched = i == 0 || (sizes.size() + i) % 2 == 0;
      if (batched) dims.insert(dims.begin(), function.input_count() == 3 ? Dim("samples") : Dim(kSamples));
      if (batched) sizes.insert(sizes.begin(), kSamples);
      const Variable input = graph.placeholder("", float64, dims);
      feeds.push_back({input, drawn(sizes, i)});
      inputs.push_back(batched ? Variable() : input);
      if (batched) batches.push_back(input);
    }
    const GraphFunction with_gradients = [&](const Variables& sample) {
      Variables xs = inputs;
      auto next = sample.begin();
      for (Variable& x : xs) x = x ? x : *next++;
      Variables results = function(xs);
      for (const Variable& gradient : vjp(results, xs, directions_for(results))) results.push_back(gradient);
      return results;
    };
    const Variables mapped = vmap(with_gradients, batches);
    CHECK(close(eval(mapped, feeds), eval(sample_by_sample(with_gradients, batches, kSamples), feeds), kTolerance));
    Tensors values;
    for (const Feed& feed : feeds) values.push_back(feed.value);
    CHECK(close(compile(graph.placeholders(), mapped)(values), eval(mapped, feeds), kTolerance));
    graph.verify();
  });
}

TEST_CASE("random graphs: the JSON round trip changes nothing", "[random][json]") {
  for_each_graph([](const RandomGraph& function) {
    const Instance instance(function);
    instance.graph.set_outputs(function.is_large() ? instance.gradients : instance.everything());
    const std::string text = to_json(instance.graph);
    const Graph loaded = from_json(text);
    const bool same_text = to_json(loaded) == text;
    CHECK(same_text);
    CHECK(same_bits(eval(loaded.outputs(), instance.feeds(loaded)),
                    eval(instance.graph.outputs(), instance.feeds(instance.graph))));
  });
}

}  // namespace dodiff::testing
