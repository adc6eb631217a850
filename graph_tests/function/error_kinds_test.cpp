#include <functional>
#include <optional>

#include "dodiff/dodiff.hpp"
#include "ops/support/both_ways.hpp"
#include "support/catch.hpp"
#include "support/scratch.hpp"

namespace dodiff::testing {
namespace {

std::optional<Error> error_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return error;
  }
  return std::nullopt;
}

// The action throws that kind of error, and the error's cause starts with that text.
Verdict throws(ErrorKind kind, std::string_view cause, const std::function<void()>& action) {
  const std::optional<Error> error = error_of(action);
  if (!error) return {"it does not throw"};
  if (error->kind() != kind)
    return {"the kind is " + std::to_string(static_cast<int>(error->kind())) + ": " + error->what()};
  return error->cause().starts_with(cause) ? Verdict() : Verdict{"the cause is: " + std::string(error->cause())};
}

TEST_CASE("an error in a run has its kind and its cause", "[errors]") {
  const bool optimize = GENERATE(false, true);
  CAPTURE(optimize);
  const Graph graph;
  const auto fails = [&](ErrorKind kind, std::string_view cause, const Variable& y) {
    return throws(kind, cause, [&] { computed(y, optimize); });
  };
  const auto state = [&](const Sizes& values) { return graph.state("", Tensor({std::ssize(values)}, values)); };
  const Variable singular = stored(graph, float32, {2, 2}, {1, 2, 2, 4});
  const Variable indefinite = stored(graph, float32, {2, 2}, {1, 2, 2, 1});
  const Variable indices = state({0, 7});

  CHECK(fails(ErrorKind::out_of_range, "index 7", gather(singular, indices)));
  CHECK(fails(ErrorKind::out_of_range, "index 7", grad(sum(square(gather(singular, indices))), singular)));
  CHECK(fails(ErrorKind::out_of_range, "label 7", cross_entropy(singular, indices)));
  CHECK(fails(ErrorKind::out_of_range, "an index", apply_op("embedding", {singular, indices})));
  CHECK(fails(ErrorKind::numerical, "", cholesky(indefinite)));
  CHECK(fails(ErrorKind::numerical, "integer division", floor_divide(indices, state({1, 0}))));
  CHECK(fails(ErrorKind::invalid_argument, "", reshape(singular, state({3, 3}))));
  CHECK(fails(ErrorKind::out_of_memory, "out of memory", broadcast_to(sum(singular), state({1 << 30, 1 << 17}))));
}

TEST_CASE("an error in building a node has its kind and its cause", "[errors]") {
  const Graph graph;
  const Variable x = graph.placeholder("x", float32, {2, 3});
  CHECK(throws(ErrorKind::invalid_argument, "cannot multiply", [&] { matmul(x, x); }));
  CHECK(throws(ErrorKind::out_of_range, "", [&] { select(x, 0, 5); }));
  CHECK(throws(ErrorKind::not_yet_known, "", [&] { graph.placeholder("y", float32, Shape::unknown_rank()).rank(); }));

  const std::optional<Error> error = error_of([&] { sum(x, 5); });
  REQUIRE(error.has_value());
  CHECK_THAT(error->what(), says("\"x\""));
  CHECK(error->cause() == "axis 5 is out of range for rank 2");
}

TEST_CASE("an error about a file has its kind and its cause", "[errors]") {
  const ScratchFolder folder;
  const auto opening = [&](const std::string& contents) {
    return [&, contents] { load(folder.write("a.json", contents)); };
  };
  CHECK(throws(ErrorKind::file, "", [&] { load(folder.path("missing.json")); }));
  CHECK(throws(ErrorKind::file, "this is not JSON", opening(R"({"format": "dodiff",)")));
  CHECK(throws(ErrorKind::unsupported, "version 99", opening(R"({"format": "dodiff", "version": 99})")));
  CHECK(throws(ErrorKind::unsupported, "unknown op", opening(R"({"format": "dodiff", "version": 1,
      "variables": [{"name": "x", "kind": "placeholder", "dtype": "float32", "shape": []}],
      "ops": [{"op": "levitate", "inputs": ["x"], "outputs": ["y"]}], "outputs": ["y"]})")));

  const Graph graph;
  const Variable x = graph.placeholder("x", float32, {2, 2});
  graph.set_outputs({cholesky(x)});
  CHECK(throws(ErrorKind::unsupported, "ONNX has nothing", [&] { save_onnx(graph, folder.path("a.onnx")); }));
  graph.set_outputs({relu(x)});
  CHECK(throws(ErrorKind::file, "", [&] { save_onnx(graph, folder.path("no/such/folder.onnx")); }));
}

}  // namespace
}  // namespace dodiff::testing
