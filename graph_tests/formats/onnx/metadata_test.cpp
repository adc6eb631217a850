// A graph's metadata as a model's metadata_props.
#include "dodiff/dodiff.hpp"
#include "formats/file/file.hpp"
#include "formats/onnx/imported.hpp"
#include "support/paths.hpp"

namespace dodiff::testing {
namespace {

std::string property(const std::string& key, const std::string& value) {
  return field(14, field(1, key) + field(2, value));
}

std::string negation() { return model(input("x", float32, {1}) + node("Neg", {"x"}, {"y"}) + output("y")); }

TEST_CASE("metadata survives an export") {
  const Graph graph = open(negation());
  const Metadata metadata{{"classes", Names{"a \"b\"", "", "ü\n"}},
                          {"none", Names{}},
                          {"empty", ""},
                          {"looks", R"(["a", "b"])"},
                          {"classes/cat", "0"}};
  graph.set_metadata(metadata);
  const Graph loaded = converted(graph, "a.onnx");
  CHECK(loaded.metadata() == metadata);
  CHECK(!loaded.contains("classes/cat"));
}

TEST_CASE("a model's own properties are exported as they came") {
  const std::string properties =
      property("names", R"(["a","b"])") + property("sizes", "[1, 2]") + property("tags", R"(["c", "d"])");
  const Graph graph = open(negation() + properties);
  CHECK(graph.metadata().at("tags") == MetadataValue(Names{"c", "d"}));
  const ScratchFolder folder;
  save(graph, folder.path("a.onnx"));
  CHECK(read_file(folder.path("a.onnx")).ends_with(properties));
}

TEST_CASE("the names of a table that version 0.1.0 exported become metadata") {
  const Graph graph = load(source_path("graph_tests/formats/samples/table_names_v1.onnx"));
  CHECK(graph.metadata() == Metadata{{"columns", Names{"mass", "length"}},
                                     {"column_numbers", Names{"1", "3"}},
                                     {"classes", Names{"cat", "dog"}},
                                     {"classifier", "y"}});
  CHECK(graph.variables(VariableKind::constant).empty());
}

}  // namespace
}  // namespace dodiff::testing
