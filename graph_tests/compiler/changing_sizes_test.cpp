#include <algorithm>

#include "compiler/model.hpp"
#include "dodiff/dodiff.hpp"
#include "support/tensors.hpp"
#include "support/threads.hpp"
#include "transforms/random_graph.hpp"

// Functions with named sizes are planned once for a class of sizes, and bound for each call.
namespace dodiff::testing {
namespace {

using Tensors = std::vector<Tensor>;

int times_lowered = 0;

// x itself, whose op counts how often the passes meet it.
Variable noticed(const Variable& x) {
  static const OpDef& record = register_op({
      .name = "counts_passes",
      .infer = same_as_input,
      .doDiff = [](const DiffContext& op) -> Gradients { return {op.gradient()}; },
      .decompose = [](const BuildContext& op) -> Variables {
        ++times_lowered;
        return {identity(op.input(0))};
      },
  });
  return apply_op(record.name, {x});
}

Tensor indices_below(std::int64_t limit, const Sizes& sizes, std::uint64_t seed = 0) {
  return Tensor::uniform(float64, sizes, seed, 0, static_cast<double>(limit)).cast(int64);
}

// Checks each call against the interpreter, and against a function that meets the calls in the opposite order. Returns
// how often the first function ran its passes.
int check_calls(const Variables& inputs, const Variables& outputs, const std::vector<Tensors>& calls) {
  const Function plain = compile(inputs, outputs, {}, {.optimize = false});
  const Function forwards = compile(inputs, outputs, {}, {.threads = 1});
  const Function backwards = compile(inputs, outputs, {}, {.threads = 2, .cache_bytes = 0});
  std::vector<Tensors> results(calls.size());
  times_lowered = 0;
  std::ranges::transform(calls, results.begin(), [&](const Tensors& call) -> Tensors { return forwards(call); });
  const int runs = times_lowered;
  for (std::size_t i = calls.size(); i-- > 0;) {
    CAPTURE(i);
    CHECK(close(results[i], plain(calls[i]), 1e-9));
    CHECK(same_bits(results[i], backwards(calls[i])));
  }
  return runs;
}

Variables with_weight_gradients(const Variable& y) {
  const Variable loss = mean(square(y));
  Variables outputs = grad(loss, y.graph().parameters());
  outputs.insert(outputs.end(), {y, loss});
  return outputs;
}

std::string error_of(const Function& function, const Tensors& call) {
  try {
    function(call);
  } catch (const Error& error) {
    return error.what();
  }
  return {};
}

}  // namespace

TEST_CASE("a graph network runs its passes once for sizes of one magnitude", "[sizes]") {
  const Graph graph;
  const Variable x = graph.placeholder("x", float64, {"nodes", 4});
  const Variable from = graph.placeholder("from", int64, {"edges"});
  const Variable to = graph.placeholder("to", int64, {"edges"});
  Variable h = tanh(layers::dense(noticed(x), "in", 16));
  for (const std::string name : {"a", "b"}) {
    const Variable message = tanh(layers::dense(concatenate({gather(h, from), gather(h, to)}, 1), name, 16));
    h = layers::layer_norm(h + scatter_add(zeros_like(h), to, message), name + "_norm");
  }
  const auto call = [](std::int64_t nodes, std::int64_t edges) {
    return Tensors{drawn({nodes, 4}), indices_below(nodes, {edges}, 1), indices_below(nodes, {edges}, 2)};
  };
  const Variables outputs = with_weight_gradients(h);
  CHECK(check_calls({x, from, to}, outputs,
                    {call(70, 200), call(2, 511), call(128, 128), call(70, 3), call(400, 16)}) == 1);
  check_calls({x, from, to}, outputs, {call(1, 9), call(9, 1), call(1, 1), call(5, 0), call(16, 4), call(300, 1500)});
}

TEST_CASE("a transformer runs its passes once for changing batches and lengths", "[sizes]") {
  const Graph graph;
  const Variable tokens = graph.placeholder("tokens", int64, {"batch", "length"});
  const Variable positions = graph.parameter("positions", drawn({40, 16}));
  Variable h = noticed(layers::embedding(tokens, "words", 9, 16, float64)) + slice(positions, 0, size_at(tokens, 1));
  h = h + layers::multi_head_attention(h, h, "attention", {.heads = 2, .causal = true});
  h = layers::dense(gelu(layers::dense(layers::layer_norm(h, "norm"), "up", 32)), "down", 9);
  const Variables outputs =
      with_weight_gradients(select(h, 1, -1) + cross_entropy(slice(h, 0, -1, 1), slice(tokens, 1, 1 << 30, 1)));
  const auto call = [](std::int64_t batch, std::int64_t length) { return Tensors{indices_below(9, {batch, length})}; };
  CHECK(check_calls({tokens}, outputs, {call(8, 16), call(2, 40), call(9, 9), call(16, 31), call(33, 3)}) == 1);
  check_calls({tokens}, outputs, {call(1, 7), call(3, 2), call(1, 40)});
}

TEST_CASE("loops and branches are bound to new sizes without their passes", "[sizes]") {
  const Graph graph;
  const Variable x = graph.placeholder("x", float64, {"length", "batch", 3});
  const Variable states = layers::lstm(noticed(x), "lstm", 24).outputs;
  const Variable chosen = cond(
      sum(x) > 0, [&] { return Variables{reshape(noticed(states), {-1, 24}) * 2}; },
      [&] { return Variables{tanh(reshape(states, {-1, 24}))}; })[0];
  const auto call = [](std::int64_t length, std::int64_t batch) { return Tensors{drawn({length, batch, 3}, length)}; };
  const Variables outputs = with_weight_gradients(chosen);
  const int runs = check_calls({x}, outputs, {call(9, 9)});
  CHECK(check_calls({x}, outputs, {call(9, 9), call(32, 2), call(3, 50), call(12, 33), call(20, 5)}) == runs);
  check_calls({x}, outputs, {call(1, 70), call(70, 1), call(2, 2)});
}

TEST_CASE("a convolutional network takes any batch and any image", "[sizes]") {
  const Graph graph;
  const Variable x = graph.placeholder("x", float64, {"batch", 2, "height", "width"});
  const Variable pooled = max_pool(tanh(layers::conv(noticed(x), "a", 4, {3, 3})), {2, 2});
  const Variable y = mean(layers::conv(pooled, "b", 4, {2, 2}, {.strides = 2, .same = true}), {2, 3});
  const auto call = [](std::int64_t batch, std::int64_t height, std::int64_t width) {
    return Tensors{drawn({batch, 2, height, width})};
  };
  const Variables outputs = with_weight_gradients(y);
  CHECK(check_calls({x}, outputs, {call(8, 10, 11), call(3, 20, 13), call(17, 9, 12)}) == 1);
  check_calls({x}, outputs, {call(30, 4, 5), call(1, 8, 8)});
}

TEST_CASE("a roll along a named size is bound to new sizes without the passes", "[sizes]") {
  const Graph graph;
  const Variable x = graph.placeholder("x", float64, {"batch", "length", 3});
  const Variable y = roll(noticed(x), {-1, 25, 1}, {0, 1, 2}) * roll(x, 7);
  const Variables outputs{y, grad(sum(square(y)), x)};
  const auto call = [](std::int64_t batch, std::int64_t length) { return Tensors{drawn({batch, length, 3})}; };
  CHECK(check_calls({x}, outputs, {call(8, 16), call(2, 40), call(4, 25), call(33, 3)}) == 1);
  check_calls({x}, outputs, {call(1, 70), call(0, 2)});
}

TEST_CASE("shards are chosen for the sizes of each call", "[sizes]") {
  const Graph graph;
  const Variable x = graph.placeholder("x", float64, {"batch", 16});
  const Variable y = layers::dense(tanh(layers::dense(tanh(layers::dense(noticed(x), "a", 32)), "b", 32)), "c", 4);
  const Variables outputs = with_weight_gradients(y);
  CHECK(check_calls({x}, outputs, {{drawn({512, 16})}, {drawn({1001, 16})}, {drawn({2050, 16})}}) == 1);
  const Function function = compile({x}, outputs);
  CHECK_THAT(function.describe_plan({{float64, {1001, 16}}}), says("shards") && says("float64[1001, 16]"));
  CHECK_THAT(function.describe_graph({{float64, {1001, 16}}}, "simplify"), says("float64[1001, 32]"));
  CHECK_THAT(function.profile(Tensors{drawn({600, 16})}, 1).table_by_step(), says("float64[600, 16]"));
}

TEST_CASE("machine code serves for every length and every number of rows", "[sizes]") {
  const Graph graph;
  const Variable x = graph.placeholder("x", float64, {"n"});
  const Variable points = graph.placeholder("points", float64, {"m", 3});
  const auto step = [](const Variables& carries, const Variables& items) {
    const Variable next = sin(carries[0] * 0.5 + items[0]);
    return ScanResult{.carries = {next}, .outputs = {next * next}};
  };
  const Variable total = sum(scan(step, {graph.constant(Tensor::scalar(0.1))}, {noticed(x)}).outputs[0]);
  const auto coordinate = [&](int axis) { return select(points, 1, axis); };
  const Variable field = stack({coordinate(0) * coordinate(1) - coordinate(2),
                                sqrt(square(coordinate(1)) + square(coordinate(2))) * coordinate(0)},
                               1);
  const Variables outputs{total, grad(total, x), field, grad(sum(square(field)), points)};
  const auto call = [](std::int64_t n, std::int64_t m) { return Tensors{drawn({n}), drawn({m, 3})}; };
  CHECK(check_calls({x, points}, outputs, {call(100, 100), call(2, 500), call(511, 2), call(65, 17)}) == 1);
  CHECK_THAT(compile({x, points}, outputs).describe_plan({{float64, {300}}, {float64, {300, 3}}}),
             says("scalar_program") && says("lane_program") && !says("scan \""));
}

TEST_CASE("sizes with different names are equal or broadcast", "[sizes]") {
  const Graph graph;
  const Variable a = graph.placeholder("a", float64, {"n", Dim::unknown()});
  const Variable b = graph.placeholder("b", float64, {"m", 70});
  const Variable y = noticed(a) * b;
  const Variables outputs{y, grad(sum(square(y)), a), grad(sum(square(y)), b)};
  const auto call = [](const Sizes& first, std::int64_t rows) { return Tensors{drawn(first), drawn({rows, 70}, 1)}; };
  CHECK(check_calls({a, b}, outputs, {call({2, 70}, 2), call({3, 70}, 3), call({7, 70}, 7)}) == 1);
  check_calls({a, b}, outputs,
              {call({1, 70}, 4), call({4, 1}, 4), call({4, 70}, 1), call({0, 70}, 1), call({1, 1}, 0)});
}

TEST_CASE("sizes outside what the passes assumed are planned by themselves", "[sizes]") {
  const Graph graph;
  const Variable x = graph.placeholder("x", float64, {"n", 40});
  const Variable size = size_at(x, 0);
  const Variables outputs{slice(x, 0, 10),
                          slice(x, -12, -9),
                          tanh(slice(x, 0, minimum(size, 30))),
                          slice(x, size / 2, size),
                          x * cast(mod(size, 3), float64),
                          where(size > 20, x, -x)};
  std::vector<Tensors> calls;
  for (const std::int64_t rows : {8, 9, 10, 11, 12, 13, 20, 21, 30, 31, 63}) calls.push_back({drawn({rows, 40})});
  check_calls({x}, outputs, calls);
}

TEST_CASE("sizes that do not fit give the error of planning on numbers", "[sizes]") {
  using Build = std::function<Variable(const Variable&, const Variable&)>;
  const Build build =
      GENERATE(Build([](const Variable& a, const Variable& b) { return a + b; }),
               Build([](const Variable& a, const Variable& b) { return matmul(a, b, {.transpose_a = true}); }),
               Build([](const Variable& a, const Variable& b) { return shape_of(concatenate({a, b}, 1)); }),
               Build([](const Variable& a, const Variable& /*b*/) { return reshape(a, {-1, 4, 40}); }),
               Build([](const Variable& a, const Variable& /*b*/) {
                 return dynamic_slice(a, a.graph().constant(Tensor::scalar<std::int64_t>(0)), 12);
               }),
               Build([](const Variable& a, const Variable& b) {
                 const auto step = [](const Variables& carries, const Variables& rows) {
                   return ScanResult{.carries = {carries[0] + rows[0] * rows[1]}};
                 };
                 return scan(step, {sum(a, 0)}, {a, b}).carries[0];
               }));
  // Inputs of unknown rank are always planned on numbers.
  const auto function_for = [&](const Shape& first, const Shape& second) {
    const Graph graph;
    const Variable a = graph.placeholder("a", float64, first);
    const Variable b = graph.placeholder("b", float64, second);
    const Variable unused = graph.placeholder("unused", float64, Shape::unknown_rank());
    const Variable y = build(a, b);
    return std::pair{compile({a, b}, {y}), compile({a, b, unused}, {y})};
  };
  const auto [function, on_numbers] = function_for({"n", 40}, {"m", 40});
  const Tensors fitting{drawn({16, 40}), drawn({16, 40})};
  CHECK(error_of(function, fitting).empty());
  const std::string error = error_of(function, {drawn({10, 40}), drawn({11, 40})});
  CHECK_FALSE(error.empty());
  CHECK(error == error_of(on_numbers, {drawn({10, 40}), drawn({11, 40}), drawn({})}));
  CHECK(error_of(function, fitting).empty());
}

TEST_CASE("threads bind one function to different sizes at once", "[sizes]") {
  const Graph graph;
  const Variable x = graph.placeholder("x", float64, {"batch", 8});
  const Variables outputs = with_weight_gradients(tanh(layers::dense(x, "layer", 8)));
  const Function shared = compile({x}, outputs, {}, {.threads = 1});
  std::vector<Tensors> results(48);
  const auto input = [](std::size_t i) { return drawn({50 + static_cast<std::int64_t>(i), 8}); };
  on_threads(3, [&](int first) {
    for (std::size_t i = first; i < results.size(); i += 3) results[i] = shared(input(i));
  });
  const Function alone = compile({x}, outputs, {}, {.threads = 1});
  for (std::size_t i = 0; i < results.size(); ++i) CHECK(same_bits(results[i], alone(input(i))));
}

TEST_CASE("random graphs give the interpreter's values for any sizes, in any order", "[sizes]") {
  const char* const setting = std::getenv("DODIFF_GRAPHS");
  for (std::uint64_t seed = 0; seed < (setting != nullptr ? std::stoull(setting) : 40); ++seed) {
    CAPTURE(seed);
    std::optional<WithoutPrograms> kernels_only;
    if (seed % 2 == 0) kernels_only.emplace();
    const RandomGraph random(seed);
    const Graph graph;
    Variables inputs;
    inputs.reserve(random.input_count());
    for (std::size_t i = 0; i < random.input_count(); ++i)
      inputs.push_back(graph.placeholder("", float64, random.shape(i)));
    if (std::ranges::all_of(inputs, [](const Variable& input) { return input.shape().is_static(); })) continue;
    Variables outputs = random(inputs);
    for (const Variable& gradient : vjp(outputs, inputs, outputs)) outputs.push_back(gradient);
    std::vector<Tensors> calls(4);
    for (std::size_t call = 0; call < calls.size(); ++call) {
      const Tensor draws = Tensor::uniform(float64, {RandomGraph::kExtents}, (seed * 4) + call, 1, 16);
      Dims names;
      for (const Variable& input : inputs) {
        Dims dims = input.shape().dims();
        for (Dim& dim : dims) {
          if (dim.is_static()) continue;
          if (std::ranges::count(names, dim) == 0) names.push_back(dim);
          dim = static_cast<std::int64_t>(draws.data<double>()[std::ranges::find(names, dim) - names.begin()]);
        }
        calls[call].push_back(drawn(Shape(dims).sizes(), seed + calls[call].size()));
      }
    }
    check_calls(inputs, outputs, calls);
  }
}

}  // namespace dodiff::testing
