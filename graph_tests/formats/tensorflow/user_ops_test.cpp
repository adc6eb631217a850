#include "formats/onnx/user_ops.hpp"

#include "dodiff/eval.hpp"
#include "formats/onnx/model_writer.hpp"
#include "formats/tensorflow/graph_writer.hpp"
#include "support/catch.hpp"

namespace dodiff::testing::tensorflow {
namespace {

Variable imported_node(const std::string& op, const Attributes& attributes = {}, const std::string& more = {}) {
  return loaded(constant("x", Tensor::full(float32, {1}, 1)) + node("y", op, {"x"}, attributes, more))["y"];
}

TEST_CASE("a registered op's TensorFlow name imports it", "[tensorflow][user_ops]") {
  register_scaling("stretch", "Stretch", 2);
  register_scaling("own_relu", "Relu", 5);
  CHECK(eval(imported_node("Stretch")).item<float>() == 2);
  CHECK(eval(imported_node("Stretch", {{"factor", 0.5}, {"T", float32}, {"N", 1}, {"_note", "a"}})).item<float>() ==
        0.5F);
  CHECK(eval(imported_node("Relu")).item<float>() == 1);
  // A built-in op has this name too, but other outputs.
  CHECK(kind_thrown([] { imported_node("Svd"); }) == ErrorKind::unsupported);
}

TEST_CASE("a registered op is given a TensorFlow node's attributes by their kinds", "[tensorflow][user_ops]") {
  register_scaling("stretch", "Stretch", 2);
  const auto listed = [](const std::string& name, const std::string& elements) {
    return field(5, field(1, name) + field(2, field(1, elements)));
  };
  const std::string quarter("\x00\x00\x80\x3e", 4);
  const std::string lists = listed("weights", field(4, quarter)) +
                            listed("mask", field(5, std::string("\x00\x01", 2))) +
                            listed("types", field(6, std::int64_t{2}));
  Attributes attributes{{"factor", 3.0}, {"count", 7},     {"exact", true},
                        {"to", int8},    {"mode", "wide"}, {"sizes", Sizes{4, 5}}};
  const Graph graph = loaded(placeholder("x", float32, {2}) + node("y", "Stretch", {"x"}, attributes, lists));
  attributes.insert(
      {{"weights", std::vector{0.25}}, {"mask", std::vector{false, true}}, {"types", std::vector{float64}}});
  CHECK((graph["y"].node().attributes() == attributes));

  CHECK_THROWS_WITH(imported_node("Stretch", {{"facter", 1.0}}), says("no attribute \"facter\""));
  CHECK(kind_thrown([] { imported_node("Stretch", {{"facter", 1.0}}); }) == ErrorKind::unsupported);
  CHECK(kind_thrown([] { imported_node("Stretch", {{"Tout", int32}}); }) == ErrorKind::unsupported);
  CHECK(kind_thrown([] { imported_node("Stretch", {{"factor", "two"}}); }) == ErrorKind::file);
  CHECK(kind_thrown([] { imported_node("Stretch", {{"weights", Sizes{1}}}); }) == ErrorKind::file);
}

}  // namespace
}  // namespace dodiff::testing::tensorflow
