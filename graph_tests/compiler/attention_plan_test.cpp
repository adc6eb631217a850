// Attention as exporters spell it, beside the same formula in a form that nothing recognises.
#include <cmath>
#include <limits>
#include <set>

#include "dodiff/compile.hpp"
#include "dodiff/grad.hpp"
#include "dodiff/layers.hpp"
#include "dodiff/modes.hpp"
#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/attention.hpp"
#include "dodiff/ops/creation.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/math.hpp"
#include "dodiff/ops/matmul.hpp"
#include "dodiff/ops/matrices.hpp"
#include "dodiff/ops/normalization.hpp"
#include "dodiff/ops/random.hpp"
#include "dodiff/ops/reductions.hpp"
#include "dodiff/ops/shape.hpp"
#include "dodiff/ops/tiling.hpp"
#include "support/catch.hpp"
#include "support/close.hpp"
#include "support/instruction_sets.hpp"

namespace dodiff::testing {
namespace {

constexpr double kNever = -std::numeric_limits<double>::infinity();
constexpr double kLowest = std::numeric_limits<float>::lowest();

Tensor waves(DType dtype, const Sizes& shape, double step) {
  Tensor values = Tensor::zeros(float64, shape);
  for (std::int64_t i = 0; i < values.element_count(); ++i) {
    values.data<double>()[i] = std::sin(step * static_cast<double>(i * (i % 7 + 1)));
  }
  return values.cast(dtype);
}

// Two samples, with four heads of queries and two of keys. The first sample is padded at its start, and the second at
// its end.
struct AttentionModel {
  AttentionModel(DType dtype, Dim query_count, Dim key_count)
      : query(graph.placeholder("query", dtype, {2, 4, query_count, 5})),
        key(graph.placeholder("key", dtype, {2, 2, key_count, 5})),
        value(graph.placeholder("value", dtype, {2, 2, key_count, 3})),
        padding(graph.placeholder("padding", boolean, {2, key_count})) {}

  Variables inputs() const { return {query, key, value, padding}; }
  std::vector<Tensor> values(std::int64_t queries, std::int64_t keys) const {
    Tensor flags = Tensor::zeros(boolean, {2, keys});
    for (std::int64_t i = keys / 2; i < keys + keys / 3; ++i) flags.data<bool>()[i] = true;
    return {waves(query.dtype(), {2, 4, queries, 5}, 0.7), waves(query.dtype(), {2, 2, keys, 5}, 1.3),
            waves(query.dtype(), {2, 2, keys, 3}, 0.4), flags};
  }

  Variable number(double x) const { return graph.constant(Tensor::full(query.dtype(), {}, x)); }
  Variable matrix_sizes() const { return stack({size_at(query, 2), size_at(key, 2)}); }
  Variable past() const { return size_at(key, 2) - size_at(query, 2); }
  Variable columns() const { return arange(graph, size_at(key, 2)); }
  Variable rows() const { return expand_dims(arange(graph, size_at(query, 2)) + past(), 1); }
  Variable causal() const { return columns() <= rows(); }
  Variable unpadded() const { return expand_dims(padding, {1, 2}); }
  Variable bias(const Variable& seen, double fill) const { return where(seen, number(0), number(fill)); }

  Graph graph{};
  Variable query, key, value, padding;
};

using M = const AttentionModel&;
using V = const Variable&;
using Masking = Variable (*)(M model, V scores);

// No mask of [queries, keys] has to be built for these.
const std::vector<Masking>& structured_maskings() {
  static const std::vector<Masking> all{
      [](M, V s) { return s; },
      [](M m, V s) { return s + m.bias(not_equal(tril(broadcast_to(m.number(1), m.matrix_sizes())), 0), kNever); },
      [](M m, V s) { return where(triu(full(m.graph, boolean, m.matrix_sizes(), 1), 1), m.number(-1e9), s); },
      [](M m, V s) { return where(logical_and(m.causal(), m.unpadded()), s, kNever); },
      [](M m, V s) { return where(logical_and(m.causal(), m.unpadded()), s, m.number(-1e4)); },
      [](M m, V s) { return s + m.bias(logical_and(expand_dims(m.causal(), {0, 1}), m.unpadded()), kLowest); },
      [](M m, V s) { return s + m.bias(logical_and(m.causal(), m.unpadded()), -1e4); },
      [](M m, V s) { return where(m.causal(), s, m.number(kLowest)) + m.bias(m.unpadded(), kLowest); },
      [](M m, V s) { return s + m.bias(m.rows() - m.columns() >= 0, -3); },
      [](M m, V s) { return where(logical_and(m.columns() > m.rows() - 40, m.causal()), s, kNever); },
      [](M m, V s) {
        return s + m.bias(logical_not(logical_or(m.columns() > m.rows(), m.columns() < m.rows() - 9)), -1e9);
      },
      [](M m, V s) {
        const Variable lengths = expand_dims(sum(cast(m.padding, int64), 1), {1, 2, 3});
        return where(m.columns() < lengths + m.rows() - m.past(), s, kNever);
      },
      // PyTorch's newer exporter starts from a column of ones.
      [](M m, V s) {
        const Variable ones = expand_dims(cast(broadcast_to(m.number(1), size_at(m.query, 2)), boolean), 1);
        return s + m.bias(logical_and(logical_and(ones, m.causal()), m.unpadded()), kNever);
      },
      [](M m, V s) { return tanh(s * 3 / 2) * 2 + m.bias(logical_and(m.causal(), m.unpadded()), kLowest); },
      [](M m, V s) {
        const Variable sizes = concatenate({m.graph.constant(Tensor({2}, Sizes{2, 1})), m.matrix_sizes()});
        return s + (1 - cast(broadcast_to(m.unpadded(), sizes), s.dtype())) * kLowest;
      },
  };
  return all;
}

const std::vector<Masking>& other_maskings() {
  static const std::vector<Masking> all{
      [](M m, V s) { return where(equal(mod(m.columns() / 100 + m.rows() / 3, 2), 0), s, kNever); },
      [](M m, V s) { return where(m.causal(), s + sin(cast(m.columns() * m.rows(), s.dtype())), kNever); },
      [](M m, V s) { return where(m.columns() * 2 <= m.rows(), s, m.number(-1e4)) + m.bias(m.causal(), -2); },
      [](M m, V s) {
        const Variable buffer = m.graph.constant(eval(tri(Graph(), float32, {1, 1, 300, 300})));
        const Variable rows = slice(buffer, m.past(), size_at(m.key, 2), 2);
        return where(equal(slice(rows, 0, size_at(m.key, 2), 3), 0), kNever, s);
      },
  };
  return all;
}

// The result, and with `trains` its gradients. The scale is split between the query and the key, as PyTorch does it.
Variables attended(M m, Masking masking, bool trains, bool is_disguised = false) {
  const Variable scores = matmul(m.query * 0.7, transpose(repeat(m.key, 2, 1), {0, 1, 3, 2}) * 0.6);
  const Variable weights = softmax(masking(m, scores));
  const Variable guarded = where(is_nan(weights), 0, weights);
  const Variable y = matmul(is_disguised ? -(-guarded) : guarded, repeat(m.value, 2, 1));
  Variables results = trains ? grad(y, {m.query, m.key, m.value}, cos(stop_gradient(y))) : Variables();
  results.push_back(y);
  return results;
}

void check_masking(Masking masking, DType dtype, std::int64_t queries, std::int64_t keys, bool is_static) {
  const AttentionModel m(dtype, is_static ? Dim(queries) : Dim("queries"), is_static ? Dim(keys) : Dim("keys"));
  const std::vector<Tensor> values = m.values(queries, keys);
  const std::vector<Tensor> expected =
      compile(m.inputs(), attended(m, masking, true, true), {}, {.optimize = false})(values);
  const double tolerance = dtype == float32 ? 2e-4 : 1e-6;
  const Variables fused = attended(m, masking, true);
  CHECK(close(compile(m.inputs(), fused)(values), expected, tolerance));
  CHECK(close(compile(m.inputs(), {fused.back()})(values)[0], expected.back(), tolerance));
  if (is_static) CHECK(close(compile(m.inputs(), fused, {}, {.optimize = false})(values), expected, tolerance));
}

}  // namespace

TEST_CASE("masked attention keeps its values and gradients in a plan, also where a query sees nothing", "[attention]") {
  const auto [queries, keys, is_static] = GENERATE(table<std::int64_t, std::int64_t, bool>(
      {{150, 150, false}, {20, 20, true}, {70, 290, true}, {1, 290, false}, {3, 290, false}}));
  for (const auto* maskings : {&structured_maskings(), &other_maskings()}) {
    for (std::size_t i = 0; i < maskings->size(); ++i) {
      INFO("masking " << i << " of " << maskings->size() << ", " << queries << " by " << keys);
      check_masking((*maskings)[i], float64, queries, keys, is_static);
    }
  }
}

TEST_CASE("attention is right on every instruction set", "[attention]") {
  for_each_instruction_set([] {
    for (const Masking masking :
         {structured_maskings()[5], structured_maskings()[9], structured_maskings()[13], other_maskings()[1]}) {
      check_masking(masking, float32, 101, 130, true);
      check_masking(masking, float32, 1, 230, true);
    }
  });
}

TEST_CASE("a causal or padding mask is never built in full", "[attention]") {
  constexpr std::int64_t kLength = 16384;
  const Dim length = GENERATE_COPY(Dim(kLength), Dim("length"));
  for (std::size_t i = 0; i < structured_maskings().size(); ++i) {
    INFO("masking " << i << " over " << to_string(length));
    const AttentionModel m(float32, length, length);
    const std::vector<TensorType> types{{float32, {2, 4, kLength, 5}},
                                        {float32, {2, 2, kLength, 5}},
                                        {float32, {2, 2, kLength, 3}},
                                        {boolean, {2, kLength}}};
    const Function step = compile(m.inputs(), attended(m, structured_maskings()[i], true), {}, {.threads = 1});
    CHECK(step.peak_memory(types) < std::size_t{kLength} * kLength / 4);
    // One forward pass serves both the result and the gradients, and it reads each key once.
    const std::string plan = step.describe_graph(types, "plan_attention");
    CHECK(plan.find("attention(") == plan.rfind("attention("));
    CHECK_THAT(step.describe_plan(types), says("attention_bp"));
  }
}

TEST_CASE("attention drops the weights that a separate dropout would, and stores none", "[attention]") {
  const auto [queries, keys, dtype] =
      GENERATE(table<std::int64_t, std::int64_t, DType>({{333, 333, float32}, {70, 290, float64}, {1, 50, float32}}));
  const std::size_t masking = GENERATE(0, 6, 9, 13);
  const bool is_layer = masking != 9;
  CAPTURE(queries, masking);
  const AttentionModel m(dtype, masking == 0 ? Dim(queries) : Dim("queries"), masking == 0 ? Dim(keys) : Dim("keys"));
  const Variable scores = matmul(m.query, repeat(m.key, 2, 1), {.transpose_b = true});
  const Variable weights = softmax(structured_maskings()[masking](m, scores));
  const Variable dropped = is_layer ? layers::dropout(weights, 0.3) : dropout(weights, 0.3);
  const auto results_of = [&](V used) {
    const Variable y = matmul(used, repeat(m.value, 2, 1));
    Variables results = grad(y, {m.query, m.key, m.value}, cos(stop_gradient(y)));
    results.push_back(y);
    return results;
  };
  Variables both = results_of(dropped);
  for (V result : results_of(-(-dropped))) both.push_back(result);
  const std::vector<Tensor> values = m.values(queries, keys);
  const Tensor state = m.graph["random_state"].value().clone();
  for (const Variables& outputs : {both, training_mode(both)}) {
    const auto run = [&](std::ptrdiff_t first, const CompileOptions& options) -> std::vector<Tensor> {
      m.graph["random_state"].set_value(state);
      return compile(m.inputs(), Variables(outputs.begin() + first, outputs.begin() + first + 4), {}, options)(values);
    };
    const std::vector<Tensor> expected = run(4, {.optimize = false});
    const std::vector<Tensor> fused = run(0, {.threads = 2});
    const double tolerance = dtype == float32 ? 2e-4 : 1e-6;
    CHECK(close(fused, expected, tolerance));
    CHECK(close(run(0, {.optimize = false}), expected, tolerance));
    CHECK(same_bits(fused, run(0, {.threads = 1})));
  }
  const Function step = compile(m.inputs(), training_mode(results_of(dropped)), {}, {.threads = 1});
  CHECK(!same_bits(step(values)[3], step(values)[3]));
  if (masking == 0) return;
  constexpr std::int64_t kLength = 16384;
  CHECK(step.peak_memory({{dtype, {2, 4, kLength, 5}},
                          {dtype, {2, 2, kLength, 5}},
                          {dtype, {2, 2, kLength, 3}},
                          {boolean, {2, kLength}}}) < std::size_t{kLength} * kLength / 2);
}

TEST_CASE("attention in a half type may have a float32 mask", "[attention]") {
  const AttentionModel m(float16, 40, 40);
  const Variable scores = cast(matmul(m.query, repeat(m.key, 2, 1), {.transpose_b = true}), float32);
  const Variable mask = cast(logical_not(logical_and(m.causal(), m.unpadded())), float32) * -1e9;
  const DType last = GENERATE(float16, float32);
  const Variable y = matmul(cast(softmax(scores + mask), last), cast(repeat(m.value, 2, 1), last));
  const std::vector<Tensor> values = m.values(40, 40);
  const Function fused = compile(m.inputs(), {y});
  CHECK(close(fused(values), compile(m.inputs(), {y}, {}, {.optimize = false})(values), 1e-2));
  CHECK_THAT(fused.describe_plan({values[0].type(), values[1].type(), values[2].type(), values[3].type()}),
             says("attention"));
}

TEST_CASE("a long head is divided among threads, with the same bits for any number", "[attention]") {
  const Graph graph;
  const std::int64_t queries = GENERATE(2, 1100);
  const Variable query = graph.placeholder("query", float64, {queries, 4});
  const Variable key = graph.placeholder("key", float64, {1100, 4});
  const Variable fused = attention(query, key, cos(key), {.causal = true});
  const Variable last = expand_dims(arange(graph, queries) + (1100 - queries), 1);
  const Variable scores = where(arange(graph, 1100) <= last, matmul(query, key, {.transpose_b = true}) / 2, kNever);
  const Variable spelled = matmul(-(-softmax(scores)), cos(key));
  const std::vector<Tensor> values{waves(float64, {queries, 4}, 0.3), waves(float64, {1100, 4}, 0.9)};
  const auto results = [&](V y, int threads) -> std::vector<Tensor> {
    const Variables outputs = queries == 2 ? Variables{y} : grad(square(y), {query, key});
    return compile({query, key}, outputs, {}, {.threads = threads})(values);
  };
  CHECK(close(results(fused, 2), results(spelled, 1), 1e-12));
  CHECK(same_bits(results(fused, 1), results(fused, 2)));
}

TEST_CASE("what a cache holds after its length is not read", "[attention]") {
  const Graph graph;
  const Variable length = graph.placeholder("length", int64, {});
  const Variable cache = graph.placeholder("cache", float32, {2, 1000, 8});
  const Variable query = graph.constant(waves(float32, {6, 1, 8}, 0.2));
  Tensor rows = waves(float32, {2, 1000, 8}, 0.5);
  const Variable held = slice(graph.constant(rows.clone()), 0, 130, 1);
  for (std::int64_t i = 0; i < rows.element_count(); ++i) {
    if (i / 8 % 1000 >= 130) rows.data<float>()[i] = std::numeric_limits<float>::quiet_NaN();
  }
  const Variable y = attention(query, cache, cache, {.mask = arange(graph, 1000) < length, .grouped = true});
  CHECK(close(compile({length, cache}, {y})(Tensor::scalar(std::int64_t{130}), rows)[0],
              eval(attention(query, repeat(held, 3, 0), repeat(held, 3, 0)))));
  CHECK_THROWS_WITH(attention(slice(query, 0, 5), cache, cache, {.grouped = true}), says("cannot serve"));
}

TEST_CASE("a cache that grows reuses its memory, but never that of a result that is still held", "[attention]") {
  const Graph graph;
  const Variable past = graph.placeholder("past", float32, {2, "length", 8});
  const Function step = compile({past}, {concatenate({past, slice(past, 0, 1, 1)}, 1) + 1});
  Tensor cache = Tensor::zeros(float32, {2, 1000, 8});
  Tensor held;
  std::set<const void*> places;
  for (int token = 1; token <= 40; ++token) {
    cache = step(cache)[0];
    if (token == 10) held = cache.reshaped({2020, 8});
    if (token > 3) places.insert(cache.bytes());
  }
  CHECK(same_bits(cache, Tensor::full(float32, {2, 1040, 8}, 40)));
  CHECK(same_bits(held, Tensor::full(float32, {2020, 8}, 10)));
  CHECK(places.size() == 3);
}

TEST_CASE("a score that outweighs a finite mask still counts", "[attention]") {
  const Graph graph;
  const std::int64_t queries = GENERATE(1, 20);
  const Variable key = graph.placeholder("key", float32, {300, 1});
  Tensor keys = Tensor::zeros(float32, {300, 1});
  keys.data<float>()[250] = 2e4;
  const Variable mask = cast(arange(graph, 300) >= 10, float32) * -1e4;
  const Variable y = attention(full(graph, float32, {queries, 1}, 1), key, key, {.mask = mask});
  CHECK(close(compile({key}, {y})(keys)[0], Tensor::full(float32, {queries, 1}, 2e4)));
}

TEST_CASE("PyTorch's guard turns the weights of a query that is NaN into zeros", "[attention]") {
  const std::int64_t queries = GENERATE(1, 20);
  const AttentionModel m(float32, queries, 120);
  std::vector<Tensor> values = m.values(queries, 120);
  values[0].data<float>()[0] = std::numeric_limits<float>::quiet_NaN();
  const Variables y = attended(m, structured_maskings()[0], false);
  CHECK(close(compile(m.inputs(), y)(values), compile(m.inputs(), y, {}, {.optimize = false})(values), 1e-5));
}

}  // namespace dodiff::testing
