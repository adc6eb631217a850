#include "dodiff/pictures.hpp"

#include "dodiff/grad.hpp"
#include "dodiff/layers.hpp"
#include "dodiff/ops/math.hpp"
#include "support/catch.hpp"

namespace dodiff::testing {

TEST_CASE("a picture folds scopes, and sets derivative ops apart", "[pictures]") {
  const Graph graph;
  const Variable x = graph.placeholder("x", float32, {"batch", 2});
  const NameScope scope(graph, "model");
  grad(tanh(layers::dense(tanh(layers::dense(x, "first", 3)), "second", 1)), x);

  const std::string folded = to_dot(graph);
  CHECK_THAT(folded, says(R"("model/first\n2 ops, 9 parameters\nfloat32[batch, 3]")"));
  CHECK_THAT(folded, !says("model/first/weights"));
  const std::size_t derivatives = folded.find("label=derivatives");
  REQUIRE(derivatives != std::string::npos);
  CHECK(folded.find("mistyrose") > derivatives);
  CHECK(folded.rfind("white") < derivatives);
  CHECK_THAT(to_dot(graph, {.depth = 1}), says(" ops, 13 parameters"));
  CHECK_THAT(to_dot(graph, {.depth = 0}), says("model/first/weights"));
}

TEST_CASE("a picture repeats a leaf that many ops read", "[pictures]") {
  const Graph graph;
  const Variable w = graph.parameter("w", Tensor::zeros(float32, {2}));
  Variable x = graph.placeholder("x", float32, {2});
  for (int step = 0; step < 10; ++step) x = apply_op("multiply", {x, w});
  const std::string dot = to_dot(graph);
  int boxes = 0;
  for (std::size_t at = 0; (at = dot.find("\"w: float32[2]\"", at + 1)) != std::string::npos;) ++boxes;
  CHECK(boxes == 7);
}

TEST_CASE("a report keeps names as text", "[pictures]") {
  const std::string markup = "</td><script>alert(\"&\")</script>";
  const Graph graph;
  graph.parameter(markup, Tensor::zeros(float32, {2}));
  const Tensor values({2}, std::vector{0.2, 0.7});
  const std::string page = to_html({
      .title = markup,
      .history = {.epochs = {{.loss = 500}, {.loss = 0.5}},
                  .profile = {.calls = 1, .events = {{.op = markup, .name = "", .signature = "", .seconds = 1}}}},
      .evaluation =
          Evaluation{.classification = classification_metrics(values, Tensor({2}, Sizes{0, 1})), .regression = {}},
      .evaluated_on = markup,
      .classes = {markup, markup},
      .graph = graph,
      .graph_svg = markup,
  });
  CHECK_THAT(page, !says("<script"));
  CHECK_THAT(page, !says(" nan"));
  CHECK_THAT(page, says("&#60;/td&#62;&#60;script&#62;alert(&#34;&#38;&#34;)"));
  CHECK_THAT(page, says("%3Cscript%3Ealert(%22%26%22)"));
  for (const char* tick : {">1</text>", ">10</text>", ">100</text>"}) CHECK_THAT(page, says(tick));
}

TEST_CASE("a report refuses figures that do not fit each other", "[pictures]") {
  const Tensor two({2}, std::vector{0.2, 0.7});
  Evaluation evaluation;
  evaluation.regression = regression_metrics(two, two);
  evaluation.predictions = two;
  evaluation.targets = two.rows(0, 1);
  CHECK_THROWS_WITH(to_html({.evaluation = evaluation}), says("2 predictions, but 1 targets"));
  evaluation.classification = classification_metrics(two, Tensor({2}, Sizes{0, 1}));
  evaluation.classification->confusion.pop_back();
  CHECK_THROWS_WITH(to_html({.evaluation = evaluation}), says("each of 2 classes"));
}

}  // namespace dodiff::testing
