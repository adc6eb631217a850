#include "dodiff/error.hpp"
#include "dodiff/eval.hpp"
#include "dodiff/op.hpp"
#include "dodiff/ops/indexing.hpp"
#include "support/catch.hpp"
#include "support/tensors.hpp"

namespace dodiff::testing {
namespace {

using Reals = std::vector<double>;

}  // namespace

TEST_CASE("an op runs on tensors by name, and its results are the caller's own", "[run_op]") {
  const Tensor x = reals({-1, 3, 8});
  CHECK(run_op("relu6", {x})[0].to_vector<double>() == Reals{0, 3, 6});
  CHECK(run_op("relu6", {x}, {{"cutoff", 1}})[0].to_vector<double>() == Reals{1, 3, 6});
  for (const Tensor& view : {run_op("identity", {x})[0], run_op("reshape", {x}, {{"shape", Sizes{3, 1}}})[0]}) {
    CHECK(view.to_vector<double>() == x.to_vector<double>());
    CHECK(view.bytes() != x.bytes());
  }
}

TEST_CASE("a wrong use of an op is named before anything is written", "[run_op]") {
  const Tensor x = reals({1, 2});
  const Tensor y = reals({7, 7});
  CHECK_THROWS_WITH(run_op("rleu6", {x}), says("\"relu6\""));
  CHECK_THROWS_WITH(run_op("relu6", {x}, {{"cutof", 1}}), says("\"cutoff\""));
  CHECK_THROWS_WITH(run_op("add", {x}), says("add") && says("must be 2, not 1"));
  CHECK_THROWS_WITH(run_op("add", {x, reals({1, 2, 3})}), says("broadcast"));
  CHECK_THROWS_AS(run_op("add", {x, Tensor()}), Error);
  CHECK_THROWS_WITH(run_op("reshape", {x}, {{"shape", Graph().placeholder("shape", int64, {1})}}), says("as numbers"));
  CHECK_THROWS_WITH(run_op_into("exp", {x}, {}), says("no tensor"));
  CHECK_THROWS_AS(run_op_into("exp", {x}, {Tensor()}), Error);
  CHECK_THROWS_WITH(run_op_into("exp", {x}, {y, y.clone()}), says("not 2"));
  CHECK_THROWS_WITH(run_op_into("exp", {x}, {y.reshaped({1, 2})}), says("float64[2]") && says("float64[1, 2]"));
  CHECK_THROWS_WITH(run_op_into("exp", {x.cast(float32)}, {y}), says("float32[2]"));
  CHECK(y.to_vector<double>() == Reals{7, 7});
}

TEST_CASE("an op writes over any of its inputs, in any type", "[run_op]") {
  const DType dtype = GENERATE(float64, float16, int32);
  const std::int64_t count = GENERATE(3, 100000);
  const auto all = [&](double value) { return Tensor::full(dtype, {count}, value); };
  const Tensor a = all(5);
  const Tensor b = all(2);
  run_op_into("subtract", {a, b}, {a});
  CHECK(identical(a, all(3)));
  run_op_into("subtract", {a, b}, {b});
  CHECK(identical(b, all(1)));
  run_op_into("multiply", {a, a}, {a});
  CHECK(identical(a, all(9)));
}

TEST_CASE("a kernel that works in place keeps its other inputs whole", "[run_op]") {
  register_op({.name = "add_reversed",
               .inputs = 2,
               .traits = Trait::in_place,
               .infer = same_as_input,
               .kernel = tensor_kernel([](const TensorCall& call) {
                 const double* first = call.inputs[0].data<double>();
                 auto second = call.inputs[1].values<double>().rbegin();
                 for (double& result : call.outputs[0].values<double>()) result = *first++ + *second++;
               })});
  const Tensor x = reals({1, 10, 100});
  run_op_into("add_reversed", {x, x}, {x});
  CHECK(x.to_vector<double>() == Reals{101, 20, 101});
}

TEST_CASE("outputs may lie beside inputs, but not across them", "[run_op]") {
  Reals memory{1, 2, 3, 4};
  const Tensor whole = Tensor::borrow({4}, memory.data());
  const Tensor square = whole.reshaped({2, 2});
  CHECK_THROWS_WITH(run_op_into("negative", {whole.rows(0, 3)}, {whole.rows(1, 4)}), says("output 0 overlaps input 0"));
  CHECK_THROWS_WITH(run_op_into("add", {whole, whole.rows(0, 1)}, {whole}), says("output 0 overlaps input 1"));
  CHECK_THROWS_WITH(run_op_into("matmul", {square, square}, {square}), says("cannot run in place"));
  CHECK_THROWS_WITH(run_op_into("transpose", {square}, {square}), says("cannot run in place"));
  const Tensor x = whole.clone();
  const Tensor rate = Tensor::scalar(1.0);
  CHECK_THROWS_WITH(run_op_into("adam_update", {x, x, x, x, rate, rate}, {whole, whole, x}), says("0 and 1 overlap"));
  run_op_into("negative", {whole.rows(0, 2)}, {whole.rows(2, 4)});
  CHECK(memory == Reals{1, 2, -1, -2});
}

TEST_CASE("a result whose size depends on the data must fit the tensor given for it", "[run_op]") {
  register_op({.name = "places",
               .infer = [](const InferContext&) -> TensorTypes { return {{int64, {Dim::unknown(), 1}}}; },
               .decompose = [](const BuildContext& op) -> Variables { return {nonzero(op.input(0))}; }});
  const Tensor places = Tensor::zeros(int64, {2, 1});
  run_op_into("places", {reals({0, 5, 6})}, {places});
  CHECK(places.to_vector<std::int64_t>() == Sizes{1, 2});
  CHECK_THROWS_WITH(run_op_into("places", {reals({4, 5, 6})}, {places}), says("int64[3, 1]"));
  CHECK(places.to_vector<std::int64_t>() == Sizes{1, 2});
}

}  // namespace dodiff::testing
