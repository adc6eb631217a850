// One node at a time, against values worked out from TensorFlow's documentation.
#include <algorithm>
#include <cmath>
#include <limits>
#include <set>

#include "base/message.hpp"
#include "base/sizes.hpp"
#include "dodiff/compile.hpp"
#include "dodiff/grad.hpp"
#include "dodiff/op.hpp"
#include "formats/tensorflow/call.hpp"
#include "formats/tensorflow/graph_writer.hpp"
#include "graph/registry.hpp"
#include "support/catch.hpp"
#include "support/close.hpp"

namespace dodiff::testing::tensorflow {
namespace {

using Tensors = std::vector<Tensor>;
constexpr double kInfinity = std::numeric_limits<double>::infinity();

Tensor reals(const Sizes& shape, const std::vector<double>& values) { return Tensor(shape, values).cast(float32); }
Tensor reals(const std::vector<double>& values) { return reals({std::ssize(values)}, values); }
Tensor ints(const Sizes& shape, const Sizes& values) { return Tensor(shape, values).cast(int32); }
Tensor ints(const Sizes& values) { return ints({std::ssize(values)}, values); }
Tensor flags(const Sizes& values) { return ints(values).cast(boolean); }
Tensor index(std::int32_t value) { return Tensor::scalar(value); }
Tensor counting(const Sizes& shape) { return Tensor(shape, iota(product(shape))).cast(float32); }
Tensor permute(const Tensor& x, const Sizes& axes) { return run_op("transpose", {x}, {{"axes", axes}}).front(); }

// The node's first `count` results. They are the same whether its inputs are constants or fed, planned or not, and
// their gradients match finite differences.
Tensors run(const std::string& op, const Tensors& inputs, const Attributes& attributes, std::size_t count) {
  std::string stored;
  std::string fed;
  std::vector<std::string> names;
  for (const Tensor& input : inputs) {
    names.push_back(message("x{}", names.size()));
    stored += constant(names.back(), input);
    fed += placeholder(names.back(), input.dtype(), input.shape());
  }
  const std::string use = node("y", op, names, attributes);
  ImportOptions options;
  for (std::size_t i = 0; i < count; ++i) options.outputs.push_back(message("y:{}", i));
  const Tensors results = eval(loaded(stored + use, options).outputs());

  const Graph graph = loaded(fed + use, options);
  graph.verify();
  Feeds feeds;
  Variables all;
  Variables real;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    all.push_back(graph[names[i]]);
    feeds.push_back({all.back(), inputs[i]});
    if (is_floating(inputs[i].dtype()) && inputs[i].element_count() > 0) real.push_back(all.back());
  }
  CHECK(close(compile(all, graph.outputs())(inputs), results, 1e-5));
  if (is_floating(results[0].dtype()) && results[0].element_count() > 0 && !real.empty()) {
    const GradientCheck check = check_gradients(graph.outputs().front(), real, feeds, {.max_elements = 4});
    INFO(to_string(check));
    CHECK(check.passed);
  }
  return results;
}

void check(const std::string& op, const Tensors& inputs, const Attributes& attributes, const Tensors& expected) {
  INFO(op);
  CHECK_NOTHROW([&] { CHECK(close(run(op, inputs, attributes, expected.size()), expected, 1e-5)); }());
}

TEST_CASE("TensorFlow's elementwise ops", "[tensorflow]") {
  const double x = 0.6;
  const std::map<std::string, double> unary{{"Abs", x},
                                            {"Acos", std::acos(x)},
                                            {"Asin", std::asin(x)},
                                            {"Asinh", std::asinh(x)},
                                            {"Atan", std::atan(x)},
                                            {"Atanh", std::atanh(x)},
                                            {"Ceil", 1},
                                            {"Cos", std::cos(x)},
                                            {"Cosh", std::cosh(x)},
                                            {"Elu", x},
                                            {"Erf", std::erf(x)},
                                            {"Erfc", std::erfc(x)},
                                            {"Exp", std::exp(x)},
                                            {"Expm1", std::expm1(x)},
                                            {"Floor", 0},
                                            {"Log", std::log(x)},
                                            {"Log1p", std::log1p(x)},
                                            {"LogSoftmax", 0},
                                            {"Neg", -x},
                                            {"OnesLike", 1},
                                            {"Round", 1},
                                            {"Selu", 1.050700987 * x},
                                            {"Sign", 1},
                                            {"Sin", std::sin(x)},
                                            {"Sinh", std::sinh(x)},
                                            {"Softplus", std::log1p(std::exp(x))},
                                            {"Softsign", x / (1 + x)},
                                            {"Tan", std::tan(x)},
                                            {"ZerosLike", 0}};
  for (const auto& [op, y] : unary) check(op, {reals({x})}, {}, {reals({y})});
  const std::map<std::string, double> binary{{"AddV2", -5.5},  {"AddN", -5.5},    {"Atan2", std::atan2(-7.5, 2)},
                                             {"FloorDiv", -4}, {"FloorMod", 0.5}, {"Minimum", -7.5}};
  for (const auto& [op, y] : binary) check(op, {reals({-7.5}), reals({2})}, {}, {reals({y})});
  const std::map<std::string, Sizes> comparisons{
      {"Less", {1, 0, 0}}, {"LessEqual", {1, 1, 0}}, {"GreaterEqual", {0, 1, 1}}, {"NotEqual", {1, 0, 1}}};
  for (const auto& [op, y] : comparisons) check(op, {ints({1, 2, 3}), index(2)}, {}, {flags(y)});
  const std::map<std::string, Sizes> tests{{"IsFinite", {1, 0, 0}}, {"IsInf", {0, 1, 0}}, {"IsNan", {0, 0, 1}}};
  for (const auto& [op, y] : tests) check(op, {reals({1, kInfinity, std::nan("")})}, {}, {flags(y)});

  check("Acosh", {reals({2})}, {}, {reals({std::acosh(2)})});
  check("Pow", {reals({2}), reals({3})}, {}, {reals({8})});
  check("LeakyRelu", {reals({-1, 1})}, {}, {reals({-0.2, 1})});
  check("Relu6", {ints({-1, 3, 9})}, {}, {ints({0, 3, 6})});
  check("LogicalAnd", {flags({1, 1}), flags({0, 1})}, {}, {flags({0, 1})});
  check("LogicalOr", {flags({0, 0}), flags({0, 1})}, {}, {flags({0, 1})});
  check("LogicalNot", {flags({0, 1})}, {}, {flags({1, 0})});
  check("Equal", {ints({1, 2}), ints({1, 2, 3})}, {{"incompatible_shape_error", false}}, {Tensor::scalar(false)});
  check("ClipByValue", {reals({-2, 0.5, 3}), reals({}, {0}), reals({}, {1})}, {}, {reals({0, 0.5, 1})});
  check("Select", {flags({1, 0}), counting({2, 2}), reals({2, 2}, {9, 9, 9, 9})}, {}, {reals({2, 2}, {0, 1, 9, 9})});
  check("SelectV2", {flags({1, 0}), counting({2, 2}), reals({9})}, {}, {reals({2, 2}, {0, 9, 2, 9})});
  const std::string truncation =
      constant("x", reals({1.007, -1.007})) + node("y", "Cast", {"x"}, {{"DstT", bfloat16}, {"Truncate", true}});
  CHECK(same_bits(eval(loaded(truncation)["y"]), reals({1, -1}).cast(bfloat16)));
}

TEST_CASE("the converters agree with the records' TensorFlow names", "[tensorflow]") {
  // These names say what an op corresponds to, but files that hold them are refused.
  const std::set<std::string> named_only{"Conv2DBackpropFilter",
                                         "CropAndResize",
                                         "Dilation2D",
                                         "ExtractImagePatches",
                                         "FFT",
                                         "IFFT",
                                         "IRFFT",
                                         "If",
                                         "Lu",
                                         "MatrixSolveLs",
                                         "MaxPoolWithArgmax",
                                         "NonMaxSuppressionV3",
                                         "Qr",
                                         "RFFT",
                                         "SelfAdjointEigV2",
                                         "StridedSliceGrad",
                                         "Svd",
                                         "While"};
  for (const OpDef* op : registered_ops()) {
    if (std::ranges::count(user_ops(), op) > 0) continue;
    std::vector<std::string> names = op->other_tensorflow_names;
    CHECK((names.empty() || !op->tensorflow_name.empty()));
    if (!op->tensorflow_name.empty()) names.push_back(op->tensorflow_name);
    for (const std::string& name : names) {
      INFO(op->name << " is " << name);
      CHECK((dodiff::tensorflow::converter_for(name) == nullptr) == named_only.contains(name));
      CHECK(&op_for_tensorflow(name) == op);
    }
  }
  for (const dodiff::tensorflow::Converter& converter : dodiff::tensorflow::all_converters()) {
    if (converter.op() == "NoOp") continue;
    const std::string& name = op_for_tensorflow(converter.op()).name;
    CHECK((converter.ours() == nullptr || name == converter.ours()));
  }
}

TEST_CASE("where TensorFlow's conventions are not ours", "[tensorflow]") {
  const std::string division =
      constant("a", reals({1})) + constant("b", reals({0.1})) + node("y", "FloorDiv", {"a", "b"});
  CHECK(close(eval(loaded(division)["y"]), reals({10})));
  check("ClipByValue", {ints({0, 9}), index(5), index(3)}, {}, {ints({5, 5})});
  check("EuclideanNorm", {ints({3, 5}), index(0)}, {}, {index(5)});
  check("Reshape", {counting({0, 3, 4}), ints({0, -1})}, {}, {counting({0, 12})});
  check("Einsum", {reals({1, 2})}, {{"equation", "a->aa"}}, {reals({2, 2}, {1, 0, 0, 2})});
  check("Einsum", {reals({2, 1}, {1, 2})}, {{"equation", "a...->a...a"}}, {reals({2, 1, 2}, {1, 0, 0, 2})});
  check("Gather", {counting({0, 0}), ints({4, 5})}, {}, {counting({2, 0})});
  const Tensor strays = ints({3, 1}, {1, 2, -1});
  const Attributes ignoring{{"bad_indices_policy", "IGNORE"}};
  check("GatherNd", {counting({2, 2}), strays}, ignoring, {reals({3, 2}, {2, 3, 0, 0, 0, 0})});
  check("ScatterNd", {strays, reals({5, 6, 7}), ints({2})}, ignoring, {reals({0, 5})});
  check("MaxPool", {counting({1, 2, 3, 1})},
        {{"ksize", Sizes{1, 3, 2, 1}}, {"strides", Sizes{1, 1, 1, 1}}, {"padding", "VALID"}}, {counting({1, 0, 2, 1})});
}

TEST_CASE("TensorFlow's matrices", "[tensorflow]") {
  const Tensor a = reals({2, 2}, {4, 7, 2, 5});
  const Tensor b = reals({2, 1}, {10, 19});
  check("Cholesky", {a}, {}, {reals({2, 2}, {2, 0, 1, 2})});
  check("LogMatrixDeterminant", {a}, {}, {reals({}, {1}), reals({}, {std::log(6)})});
  check("MatrixSolve", {a, b}, {{"adjoint", true}}, {reals({2, 1}, {2, 1})});
  check("MatrixTriangularSolve", {a, b}, {}, {reals({2, 1}, {2.5, 2.8})});
  check("MatrixSetDiag", {a, reals({0, 1})}, {}, {reals({2, 2}, {0, 7, 2, 1})});
}

TEST_CASE("TensorFlow's reductions", "[tensorflow]") {
  const Tensor x = counting({2, 3});
  check("Sum", {x, ints({})}, {}, {x});
  check("Prod", {x, index(-1)}, {{"keep_dims", true}}, {reals({2, 1}, {0, 60})});
  check("Min", {x, ints({0, 1})}, {}, {reals({}, {0})});
  check("Max", {counting({0, 2}), index(0)}, {}, {reals({-kInfinity, -kInfinity})});
  check("Mean", {ints({-3, -4}), index(0)}, {}, {index(-3)});
  check("All", {flags({1, 0}), index(0)}, {}, {Tensor::scalar(false)});
  check("Any", {flags({1, 0}), index(0)}, {}, {Tensor::scalar(true)});
  check("ArgMax", {x, index(1)}, {}, {ints({2, 2}).cast(int64)});
  check("ArgMin", {x, index(0)}, {{"output_type", int32}}, {ints({0, 0, 0})});
  check("Cumsum", {reals({1, 2, 3}), index(0)}, {{"exclusive", true}, {"reverse", true}}, {reals({5, 3, 0})});
  check("Cumprod", {reals({1, 2, 3}), index(-1)}, {}, {reals({1, 2, 6})});
}

TEST_CASE("TensorFlow's shapes and slices", "[tensorflow]") {
  const Tensor x = counting({2, 3});
  const Tensor pads = ints({2, 2}, {0, 0, 2, 1});
  check("Size", {x}, {{"out_type", int64}}, {Tensor::scalar<std::int64_t>(6)});
  check("IdentityN", {x, pads}, {}, {x, pads});
  check("BroadcastTo", {reals({1, 2}), ints({2, 2})}, {}, {reals({2, 2}, {1, 2, 1, 2})});
  check("Tile", {reals({1, 2}), ints({2})}, {}, {reals({1, 2, 1, 2})});
  check("Tile", {x, ints({0, 1})}, {}, {counting({0, 3})});
  check("Squeeze", {counting({1, 2, 1})}, {}, {counting({2})});
  check("ReverseV2", {x, ints({})}, {}, {x});
  check("Range", {index(5), index(0), index(-2)}, {}, {ints({5, 3, 1})});
  check("Pad", {counting({1, 1}), pads}, {}, {reals({1, 4}, {0, 0, 0, 0})});
  check("PadV2", {counting({1, 1}), pads, reals({}, {7})}, {}, {reals({1, 4}, {7, 7, 0, 7})});
  check("MirrorPad", {counting({1, 3}), pads}, {{"mode", "SYMMETRIC"}}, {reals({1, 6}, {1, 0, 0, 1, 2, 2})});
  check("Slice", {x, ints({1, 1}), ints({-1, 1})}, {}, {reals({1, 1}, {4})});
  check("Split", {index(0), x}, {{"num_split", 2}}, {counting({1, 3}), reals({1, 3}, {3, 4, 5})});
  check("SplitV", {counting({3}), ints({-1, 0, 1}), index(-1)}, {{"num_split", 3}},
        {counting({2}), counting({0}), reals({2})});
  // x[None, ..., ::-2], and x[-1, None, 1:].
  check("StridedSlice", {x, ints({0, 0, 0}), ints({0, 0, 0}), ints({1, 1, -2})},
        {{"new_axis_mask", 1}, {"ellipsis_mask", 2}, {"begin_mask", 4}, {"end_mask", 4}},
        {reals({1, 2, 2}, {2, 0, 5, 3})});
  check("StridedSlice", {x, ints({-1, 0, 1}), ints({0, 0, 0}), ints({1, 1, 1})},
        {{"shrink_axis_mask", 1}, {"new_axis_mask", 2}, {"end_mask", 4}}, {reals({1, 2}, {4, 5})});
  const std::string empty = constant("x", counting({6, 0})) + constant("shape", ints({0, -1, 2}));
  CHECK(loaded(empty + node("y", "Reshape", {"x", "shape"}))["y"].shape() == Shape{0, 3, 2});
}

TEST_CASE("TensorFlow's indexing", "[tensorflow]") {
  const Tensor x = counting({2, 3});
  check("Gather", {x, index(1)}, {}, {reals({3, 4, 5})});
  check("GatherV2", {x, ints({2, 1}, {2, 0}), index(1)}, {{"batch_dims", -1}}, {reals({2, 1}, {2, 3})});
  check("GatherNd", {x, ints({2, 2}, {1, 2, 0, 1})}, {}, {reals({5, 1})});
  check("ScatterNd", {ints({3, 1}, {2, 0, 2}), reals({1, 2, 3}), ints({4})}, {}, {reals({2, 0, 4, 0})});
  check("OneHot", {ints({1, -1, 2}), index(2), reals({}, {5}), reals({}, {1})}, {{"axis", 0}},
        {reals({2, 3}, {1, 1, 1, 5, 1, 1})});
  check("SegmentSum", {reals({1, 2, 3}), ints({0, 2, 2})}, {}, {reals({1, 0, 5})});
  check("SegmentSum", {reals({}), ints({})}, {}, {reals({})});
  check("UnsortedSegmentSum", {reals({1, 2, 3}), ints({1, -1, 0}), index(3)}, {}, {reals({3, 1, 0})});
  check("TopKV2", {reals({1, 5, 3}), index(2)}, {}, {reals({5, 3}), ints({1, 2})});
  check("Where", {reals({0, 2, 3})}, {}, {ints({2, 1}, {1, 2}).cast(int64)});
  check("MatrixBandPart", {x, index(0), index(1)}, {}, {reals({2, 3}, {0, 1, 0, 0, 4, 5})});
}

TEST_CASE("TensorFlow's layers and losses", "[tensorflow]") {
  const Tensor x = counting({2, 2});
  check("BatchMatMulV2", {counting({1, 2, 2}), x}, {{"adj_x", true}}, {reals({1, 2, 2}, {4, 6, 6, 10})});
  check("Einsum", {x, x}, {{"equation", "ab,cb->ac"}}, {reals({2, 2}, {1, 3, 3, 13})});
  check("BiasAdd", {counting({1, 2, 2}), reals({10, 20})}, {{"data_format", "NCHW"}},
        {reals({1, 2, 2}, {10, 11, 22, 23})});
  const Tensor logits = reals({1, 2}, {0, std::log(4)});
  const Tensors loss{reals({std::log(5)}), reals({1, 2}, {-0.8, 0.8})};
  check("SoftmaxCrossEntropyWithLogits", {logits, reals({1, 2}, {1, 0})}, {}, loss);
  check("SparseSoftmaxCrossEntropyWithLogits", {logits, ints({0})}, {}, loss);
  check("FusedBatchNormV3", {reals({1, 1, 1, 2}, {1, 5}), reals({2}), reals({1}), reals({1}), reals({4})},
        {{"data_format", "NCHW"}, {"epsilon", 0.0}, {"exponential_avg_factor", 0.5}},
        {reals({1, 1, 1, 2}, {-1, 3}), reals({2}), reals({6})});
}

TEST_CASE("TensorFlow's image ops", "[tensorflow]") {
  const Tensor row = reals({1, 1, 3, 1}, {1, 2, 4});
  const auto image = [](const std::vector<double>& values) { return reals({1, 1, std::ssize(values), 1}, values); };
  const Sizes ones{1, 1, 1, 1};
  check("Conv2D", {row, reals({1, 2, 1, 1}, {10, 1})},
        {{"strides", ones}, {"padding", "EXPLICIT"}, {"explicit_paddings", Sizes{0, 0, 0, 0, 1, 0, 0, 0}}},
        {image({1, 12, 24})});
  check("Conv2D", {reals({1, 1, 1, 2}, {1, 2}), reals({1, 1, 1, 2}, {10, 100})},
        {{"strides", ones}, {"padding", "VALID"}}, {reals({1, 1, 1, 2}, {10, 200})});
  check("MaxPool", {reals({1, 1, 1, 4}, {1, 3, 5, 2})},
        {{"ksize", Sizes{1, 1, 1, 2}}, {"strides", Sizes{1, 1, 1, 2}}, {"padding", "VALID"}},
        {reals({1, 1, 1, 2}, {3, 5})});
  check("ResizeBilinear", {row, ints({1, 6})}, {}, {image({1, 1.5, 2, 3, 4, 4})});
  check("ResizeBilinear", {row, ints({1, 5})}, {{"align_corners", true}}, {image({1, 1.5, 2, 3, 4})});
  check("ResizeBilinear", {row, ints({1, 2})}, {{"half_pixel_centers", true}}, {image({1.25, 3.5})});
  check("ResizeNearestNeighbor", {row, ints({1, 2})}, {}, {image({1, 2})});
  check("ResizeNearestNeighbor", {row, ints({1, 5})}, {{"align_corners", true}}, {image({1, 2, 2, 4, 4})});
  check("ResizeNearestNeighbor", {row, ints({1, 2})}, {{"half_pixel_centers", true}}, {image({1, 4})});
  check("SpaceToDepth", {counting({1, 2, 2, 2})}, {{"block_size", 2}}, {counting({1, 1, 1, 8})});
}

TEST_CASE("channels first gives the transpose of channels last", "[tensorflow]") {
  const auto compare = [](const std::string& op, const Sizes& shape, const Sizes& filter, Attributes attributes) {
    const bool is_volume = shape.size() == 5;
    const Sizes order = is_volume ? Sizes{0, 4, 1, 2, 3} : Sizes{0, 3, 1, 2};
    const bool is_transposed = op == "Conv2DBackpropInput";
    const Sizes sizes{1, 8, 4, 3};
    Tensors inputs{Tensor::normal(float32, shape, 1)};
    if (!filter.empty()) inputs.push_back(Tensor::normal(float32, filter, 2));
    if (is_transposed) inputs = {ints(sizes), inputs[1], inputs[0]};
    const Tensor expected = permute(run(op, inputs, attributes, 1).front(), order);
    Tensor& x = is_transposed ? inputs.back() : inputs.front();
    x = permute(x, order);
    if (is_transposed) inputs.front() = ints(permuted(sizes, order));
    for (auto& [name, value] : attributes) {
      if (value.kind() == AttributeKind::integers) value = permuted(value.as<Sizes>(), order);
    }
    attributes.emplace("data_format", is_volume ? "NCDHW" : "NCHW");
    check(op, inputs, attributes, {expected});
  };
  const Attributes plane{{"strides", Sizes{1, 2, 1, 1}}, {"dilations", Sizes{1, 1, 2, 1}}, {"padding", "SAME"}};
  for (const char* op : {"Conv2D", "DepthwiseConv2dNative"}) compare(op, {1, 4, 5, 2}, {2, 3, 2, 3}, plane);
  compare("Conv2DBackpropInput", {1, 4, 4, 2}, {2, 2, 3, 2}, plane);
  compare("Conv3D", {1, 3, 4, 5, 2}, {2, 1, 2, 2, 3}, {{"strides", Sizes{1, 1, 2, 3, 1}}, {"padding", "VALID"}});
  for (const std::string op : {"MaxPool", "AvgPool"}) {
    compare(op, {1, 4, 5, 2}, {}, {{"ksize", Sizes{1, 2, 3, 1}}, {"strides", Sizes{1, 1, 2, 1}}, {"padding", "SAME"}});
    compare(op + "3D", {1, 3, 4, 5, 2}, {},
            {{"ksize", Sizes{1, 1, 2, 3, 1}}, {"strides", Sizes{1, 2, 1, 2, 1}}, {"padding", "SAME"}});
  }
  for (const char* op : {"DepthToSpace", "SpaceToDepth"}) compare(op, {1, 2, 4, 8}, {}, {{"block_size", 2}});
}

}  // namespace
}  // namespace dodiff::testing::tensorflow
