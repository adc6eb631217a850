#include "formats/onnx/user_ops.hpp"

#include "formats/onnx/element_types.hpp"
#include "formats/onnx/imported.hpp"

namespace dodiff::testing {
namespace {

std::string applying(const std::string& op, const std::string& attributes = {}, const Names& inputs = {"x"}) {
  return input("x", float32, {2}) + node(op, inputs, {"y"}, attributes) + output("y");
}

float result_at_one(const std::string& graph) { return run(open(model(graph)), {ones({2})}).to_vector<float>()[0]; }

TEST_CASE("a registered op's ONNX name imports it", "[user_ops]") {
  register_scaling("stretch_anywhere", "Stretch", 2);
  register_scaling("stretch_of_example", "com.example::Stretch", 3);
  register_scaling("swell_of_example", "com.example.Swell", 4);
  register_scaling("own_relu", "Relu", 5);
  register_scaling("a_negation", "Neg", 5);
  CHECK(result_at_one(applying("Stretch")) == 2);
  CHECK(result_at_one(applying("org.other.Stretch")) == 2);
  CHECK(result_at_one(applying("com.example.Stretch")) == 3);
  CHECK(result_at_one(applying("com.example.Swell")) == 4);
  CHECK(result_at_one(applying("Relu")) == 1);
  CHECK(result_at_one(applying("Neg")) == -1);
  CHECK(op_for_onnx("Relu").name == "relu");
  CHECK(result_at_one(applying("Stretch", real("factor", 0.5F), {"x", ""})) == 0.5F);
  CHECK_THROWS_WITH(open(model(applying("org.other.Swell"))), says("unsupported ops: org.other.Swell"));

  const std::string only_custom_opset = field(8, field(1, "com.example") + field(2, 1));
  CHECK(open(field(1, 8) + field(7, applying("com.example.Swell")) + only_custom_opset).contains("y"));

  register_scaling("first_twin", "Twin");
  register_scaling("second_twin", "Twin");
  CHECK_THROWS_WITH(open(model(applying("Twin"))), says("first_twin") && says("second_twin"));
}

TEST_CASE("a registered op is given an ONNX node's attributes by their kinds", "[user_ops]") {
  register_scaling("stretch_anywhere", "Stretch", 2);
  const std::string given = integer("factor", 3) + integer("count", 7) + integer("exact", 1) +
                            integer("to", onnx::code_of(int8)) + text("mode", "wide") + integers("sizes", {4, 5}) +
                            real("weights", 0.25F) + integers("mask", {0, 1}) +
                            integers("types", {onnx::code_of(float64)});
  const Attributes expected{{"factor", 3.0},
                            {"count", 7},
                            {"exact", true},
                            {"to", int8},
                            {"mode", "wide"},
                            {"sizes", Sizes{4, 5}},
                            {"weights", std::vector{0.25}},
                            {"mask", std::vector{false, true}},
                            {"types", std::vector{float64}}};
  CHECK((open(model(applying("Stretch", given)))["y"].node().attributes() == expected));

  const ScratchFolder folder;
  const auto opening = [&](const std::string& graph) {
    return [&, graph] { load(folder.write("a.onnx", model(graph))); };
  };
  const auto misspelt = opening(applying("Stretch", real("facter", 1)));
  CHECK_THROWS_WITH(misspelt(), says("no attribute \"facter\"") && says("\"factor\""));
  CHECK(kind_thrown(misspelt) == ErrorKind::unsupported);
  CHECK(kind_thrown(opening(applying("Levitate"))) == ErrorKind::unsupported);
  CHECK(kind_thrown(opening(applying("Stretch", text("factor", "two")))) == ErrorKind::file);
  CHECK(kind_thrown(opening(applying("Stretch", real("sizes", 1)))) == ErrorKind::file);
  CHECK(kind_thrown(opening(applying("Stretch", subgraph("sizes", output("x"))))) == ErrorKind::unsupported);
}

}  // namespace
}  // namespace dodiff::testing
