// Deep graphs, large models and large tensors. The cases tagged [heavy] run only when that tag is given.

#include "compiler/model.hpp"
#include "dodiff/control_flow.hpp"
#include "dodiff/interchange.hpp"
#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/indexing.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/math.hpp"
#include "dodiff/ops/matmul.hpp"
#include "dodiff/ops/pooling.hpp"
#include "dodiff/ops/reductions.hpp"
#include "dodiff/ops/shape.hpp"
#include "dodiff/pictures.hpp"
#include "function/allocations.hpp"
#include "support/scratch.hpp"
#include "support/system.hpp"

namespace dodiff::testing {
namespace {

// The whole life of a chain of this many nodes. Returns the bytes that were asked for on the way.
std::size_t live_through_chain(int nodes) {
  const std::size_t before = allocations().bytes;
  const ScratchFolder folder;
  const Tensor start = Tensor::scalar(0.5);
  double value = 0.5;
  double slope = 0;
  for (int node = 0; node < nodes; node += 2) {
    slope = (std::cos(value) * slope) + 1;
    value = std::sin(value) + 1e-3;
  }
  const std::vector expected{Tensor::scalar(value), Tensor::scalar(slope)};
  {
    const Graph graph;
    const Variable x = graph.placeholder("x", float64, {});
    const Variable step = graph.parameter("step", Tensor::scalar(1e-3));
    Variable y = x;
    for (int node = 0; node < nodes; node += 2) y = sin(y) + step;
    CHECK(close(compile({x}, {y, grad(y, step)})(start), expected, 1e-9));
    CHECK(std::ssize(to_dot(graph)) > nodes);
    save(graph, folder.path("chain.json"));
  }
  const Graph loaded = load(folder.path("chain.json"));
  CHECK(close(eval(loaded.outputs(), {{loaded["x"], start}}), expected, 1e-9));
  return allocations().bytes - before;
}

// Zeros that take no memory until they are written.
Tensor untouched_zeros(DType dtype, std::int64_t count) {
  const std::shared_ptr<void> pages = untouched_pages(static_cast<std::size_t>(count) * size_of(dtype));
  return Tensor::borrow(dtype, {count}, pages.get(), pages);
}

void check_large_model(std::int64_t count) {
  const ScratchFolder folder;
  const std::string path = folder.path("large.json");
  {
    const Graph graph;
    const Tensor weights = untouched_zeros(float32, count);
    weights.values<float>().back() = 3;
    const Variable flags = graph.constant("flags", Tensor::full(boolean, {2000}, 1));
    const Variable small = graph.parameter("small", Tensor::full(float32, {2000}, 2));
    graph.set_outputs({select(graph.parameter("large", weights), 0, -1) + sum(where(flags, small, 0))});
    save(graph, path);
  }
  {
    const std::size_t before = allocations().bytes;
    const Graph graph = load(path, {.map_weights = true});
    const Function step = compile({}, graph.outputs(), {{graph["small"], graph["small"] + 1}});
    CHECK(step()[0].item<float>() == 4003);
    CHECK(step()[0].item<float>() == 6003);
    CHECK(allocations().bytes - before < 1'000'000);
    CHECK(maps_file_in(folder).value_or(true));
    CHECK(eval(load(path).outputs())[0].item<float>() == 4003);

    // The file that is mapped goes away.
    save(graph, path);
    CHECK(step()[0].item<float>() == 8003);
    CHECK(eval(load(path).outputs())[0].item<float>() == 8003);

    const std::string weights =
        folder.path(folder.names().front().ends_with(".json") ? folder.names().back() : folder.names().front());
    map_safetensors(weights).at("large").values<float>().back() = 9;
    CHECK(load_safetensors(weights).at("large").values<float>().back() == 3);
  }
  CHECK(!maps_file_in(folder).value_or(false));
}

// Runs ops on `rows` rows of 65536 elements, which are zero but for a 1 in the first row and a 5 in the last.
void check_large_tensor(std::int64_t rows) {
  constexpr std::int64_t kColumns = 1 << 16;
  const std::int64_t count = rows * kColumns;
  const std::int64_t far = count - 7;
  const std::int64_t column = far % kColumns;
  const Graph graph;
  const auto index = [&](std::int64_t at) { return graph.constant(Tensor({1}, Sizes{at})); };
  // The element at a flat position of a result.
  const auto check = [&](const Variable& input, const Variable& result, std::int64_t at, double expected) {
    const Tensor values = untouched_zeros(input.dtype(), count);
    const Tensor marks = Tensor({2}, Sizes{1, 5}).cast(input.dtype());
    for (const auto& [mark, place] : {std::pair<int, std::int64_t>(0, 3), {1, far}}) {
      std::copy_n(static_cast<const char*>(marks.rows(mark, mark + 1).bytes()), size_of(input.dtype()),
                  static_cast<char*>(values.rows(place, place + 1).bytes()));
    }
    const Tensor all = compile({input}, {result})(values)[0];
    INFO(result.name());
    CHECK(all.reshaped({all.element_count()}).rows(at, at + 1).item<double>() == expected);
  };

  const Variable x = graph.placeholder("x", uint8, {count});
  const Variable matrix = reshape(x, {rows, kColumns});
  check(x, x + x, far, 10);
  check(x, matrix + graph.constant(Tensor::full(uint8, {rows, 1}, 2)), far, 7);
  check(x, sum(x), 0, 6);
  check(x, max(matrix, 0), column, 5);
  check(x, argmax(x), 0, static_cast<double>(far));
  check(x, gather(x, index(far)), 0, 5);
  check(x, gather(matrix, cast(index(rows - 1), int32) + cast(select(x, 0, 0), int32)), column, 5);
  check(x, scatter_add(x, index(far), graph.constant(Tensor::full(uint8, {1}, 2))), far, 7);
  check(x, slice(x, far - 1, count), 1, 5);
  check(x, transpose(matrix), (column * rows) + rows - 1, 5);
  check(x, concatenate({x, slice(x, 0, 4)}), count + 3, 1);
  check(x, cumsum(x), far, 6);

  const Variable real = graph.placeholder("real", float32, {count});
  const Variable real_matrix = reshape(real, {rows, kColumns});
  const Variable image = reshape(real, {1, 1, rows, kColumns});
  check(real, sum(real * 2), 0, 12);
  check(real, argmax(real), 0, static_cast<double>(far));
  check(real, matmul(real_matrix, graph.constant(Tensor::full(float32, {kColumns, 2}, 2))), (2 * rows) - 1, 10);
  check(real, matmul(graph.constant(Tensor::full(float32, {2, rows}, 2)), real_matrix), column, 10);
  check(real, max_pool(image, {1, 256}, {.strides = {1, 256}}), (count / 256) - 1, 5);
}

}  // namespace

TEST_CASE("a chain needs no deep stack, and memory in proportion to its length", "[scale]") {
  on_stack_of(std::size_t{256} << 10U, [] {
    const std::size_t short_chain = live_through_chain(2500);
    CHECK(live_through_chain(10'000) < 5 * short_chain);
  });
}

TEST_CASE("a named size is found in a chain without going through all of it", "[scale]") {
  const Graph graph;
  Variable y = reshape(graph.placeholder("x", float32, {"batch", 2}), {-1});
  const auto bytes_to_add = [&](int links) {
    const std::size_t before = allocations().bytes;
    for (int link = 0; link < links; ++link) y = reshape(reshape(y, {"batch", 2}), {-1});
    return allocations().bytes - before;
  };
  const std::size_t first = bytes_to_add(300);
  CHECK(bytes_to_add(300) < first * 3 / 2);
}

TEST_CASE("subgraphs that nest to the limit work on a small stack, and one more is refused", "[scale]") {
  on_stack_of(std::size_t{1} << 20U, [] {
    const Graph graph;
    const Variable x = graph.placeholder("x", float64, {});
    const std::function<Variable(int)> nested = [&](int depth) {
      const std::function<Variable()> deeper = [&] { return nested(depth - 1); };
      return depth == 0 ? x * 3 : cond(x > 0, deeper, [&] { return -x; });
    };
    CHECK_THROWS_WITH(nested(65), says("nested more than 64 deep"));
    const Variable y = nested(64);
    graph.set_outputs({y, grad(y, x)});
    const Graph loaded = from_json(to_json(graph));
    for (const bool optimize : {true, false}) {
      CHECK(same_bits(compile({loaded["x"]}, loaded.outputs(), {}, {.optimize = optimize})(Tensor::scalar(2.0)),
                      {Tensor::scalar(6.0), Tensor::scalar(3.0)}));
    }
  });
}

TEST_CASE("a chain of a million nodes lives on a stack of 1 MB", "[.][heavy]") {
  // The verifier would multiply its time, and has seen the shorter chain.
  set_variable("DODIFF_VERIFY", "");
  on_stack_of(std::size_t{1} << 20U, [] { live_through_chain(1'000'000); });
  set_variable("DODIFF_VERIFY", "1");
}

TEST_CASE("large weights may be mapped, and training leaves their file alone", "[scale]") {
  check_large_model(9'000'000);
}

TEST_CASE("a model with more than 2 GB of weights saves and loads", "[.][heavy]") { check_large_model(600'000'000); }

TEST_CASE("the far end of a tensor is indexed rightly", "[scale]") { check_large_tensor(5); }

TEST_CASE("a tensor of more than 2^31 elements is indexed rightly", "[.][heavy]") { check_large_tensor((1 << 15) + 1); }

}  // namespace dodiff::testing
