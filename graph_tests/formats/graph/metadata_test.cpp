#include "dodiff/io.hpp"
#include "dodiff/ops/arithmetic.hpp"
#include "formats/file/file.hpp"
#include "support/catch.hpp"
#include "support/paths.hpp"

namespace dodiff::testing {
namespace {

using Names = std::vector<std::string>;

// `dodiff train` of the first release wrote these samples.
std::string trained_on(const std::string& kind) {
  return read_file(source_path("graph_tests/formats/samples/trained_on_" + kind + "_v1.json"));
}

Names constants_of(const Graph& graph) {
  Names names;
  for (const Variable& constant : graph.variables(VariableKind::constant)) names.push_back(constant.name());
  return names;
}

std::string with_metadata(const std::string& value) {
  return R"({"format": "dodiff", "version": 1, "metadata": )" + value + "}";
}

}  // namespace

TEST_CASE("metadata survives a round trip", "[metadata]") {
  const Metadata metadata{{"", "no key"},
                          {"author", "Zoë \"\n\x1b"},
                          {"none", Names{}},
                          {"one", Names{"only"}},
                          {"weights", Names{"a,b", "", "a,b"}}};
  const Graph graph;
  CHECK_THAT(to_json(graph), !says("metadata"));
  graph.set_metadata(metadata);
  CHECK((from_json(to_json(graph)).metadata() == metadata));
}

TEST_CASE("metadata of another form is refused by its key", "[metadata]") {
  CHECK_THROWS_WITH(from_json(with_metadata(R"({"a": 1})")), says(R"("a" must be a string or a list of strings)"));
  CHECK_THROWS_WITH(from_json(with_metadata(R"({"a": ["b", 2]})")), says(R"("a": expected a string, not 2)"));
  CHECK_THROWS_WITH(from_json(with_metadata("[]")), says(R"("metadata" must be an object)"));
}

TEST_CASE("the first release's constants of names become metadata", "[metadata]") {
  const Graph named = from_json(trained_on("names"));
  CHECK((named.metadata() == Metadata{{"columns", Names{"größe", "", "a/b"}},
                                      {"column_numbers", Names{"2", "4", "5"}},
                                      {"classes", Names{"cat", "dog", "of/mice"}},
                                      {"classifier", "logits"}}));
  CHECK(constants_of(named) == Names{"classes/offset"});
  named.verify();
  CHECK(to_json(from_json(to_json(named))) == to_json(named));

  const Graph numbered = from_json(trained_on("numbers"));
  CHECK((numbered.metadata() == Metadata{{"columns", Names{"", "", ""}},
                                         {"column_numbers", Names{"1", "2", "3"}},
                                         {"classes", Names{"0", "1", "2"}},
                                         {"classifier", "logits"}}));
}

TEST_CASE("a user's constants survive, whatever their names", "[metadata]") {
  const Graph graph;
  graph.placeholder("x", float32, {"batch", 2});
  graph.constant("classes/first", Tensor::scalar(std::int64_t{0}));
  graph.constant("classes/weights", Tensor::zeros(float32, {2}));
  graph.constant("columns/range", Tensor({2}, Sizes{0, 5}));
  graph.set_outputs({graph.constant("columns/read", Tensor({2}, Sizes{1, 2})) + 1});
  CHECK_THAT(to_json(graph), !says("metadata"));
  CHECK(to_json(from_json(to_json(graph))) == to_json(graph));

  // These complete both sets.
  graph.constant("columns/other", Tensor({2}, Sizes{1, 6}));
  graph.constant("classes/of/x", Tensor::zeros(int64, {0}));
  const Graph loaded = from_json(to_json(graph));
  CHECK(constants_of(loaded) == constants_of(graph));
  CHECK(loaded.metadata().empty());

  std::string mixed = trained_on("names");
  mixed.insert(mixed.find(R"({"name": "w")"),
               R"({"name": "classes/count", "kind": "constant", "dtype": "int64", "shape": [], "data": [7]},)");
  CHECK(constants_of(from_json(mixed)) == Names{"classes/count", "classes/offset"});
}

}  // namespace dodiff::testing
