#include <cmath>

#include "base/sizes.hpp"
#include "support/catch.hpp"
#include "train/loop/fitting.hpp"

namespace dodiff::testing {

TEST_CASE("a weight counts as so many copies of its row", "[metrics]") {
  const Tensor scores({5}, Reals{0.1, 0.6, 0.6, 0.8, NAN});
  const ClassificationMetrics weighted = classification_metrics(scores, Tensor({5}, Sizes{1, 0, 1, 1, -1}),
                                                                {.weights = Tensor({5}, Reals{1, 2, 1, 3, 0})});
  const ClassificationMetrics copied = classification_metrics(Tensor({7}, Reals{0.1, 0.6, 0.6, 0.6, 0.8, 0.8, 0.8}),
                                                              Tensor({7}, Sizes{1, 0, 0, 1, 1, 1, 1}));
  CHECK(weighted.accuracy == Approx(copied.accuracy));
  CHECK(weighted.mean.f1 == Approx(copied.mean.f1));
  CHECK(weighted.mean.roc_auc == Approx(0.7));
  CHECK(weighted.sparse_confusion == std::vector<ConfusionCount>{{0, 1, 1}, {1, 0, 1}, {1, 1, 2}});

  const RegressionMetrics fitted =
      regression_metrics(Tensor({3}, Reals{9, 1, 3}), Tensor({3}, Reals{NAN, 2, 5}), Tensor({3}, Reals{0, 2, 1}));
  CHECK(fitted.mse == Approx(2));
  CHECK(fitted.r2 == Approx(0).margin(1e-12));
  CHECK_THROWS_WITH(regression_metrics(scores, scores, Tensor({5}, Reals{1, 1, 1, -1, 0})), says("not negative"));
  CHECK_THROWS_WITH(regression_metrics(scores, scores, Tensor({1}, Reals{1})), says("do not fit"));
}

TEST_CASE("NaN is never right", "[metrics]") {
  const ClassificationMetrics metrics = classification_metrics(
      Tensor({4, 2}, Reals{NAN, NAN, 0.9, NAN, 0.2, 0.8, 0.7, 0.3}), Tensor({4}, Sizes{0, 0, 1, 0}));
  CHECK(metrics.accuracy == 0.5);
  CHECK(metrics.classes[0].recall == Approx(1.0 / 3));
  CHECK(std::isnan(metrics.mean.roc_auc));
  CHECK(classification_metrics(Tensor({1}, Reals{NAN}), Tensor({1}, Sizes{0})).accuracy == 0);
  CHECK(std::isnan(regression_metrics(Tensor({2}, Reals{1, NAN}), Tensor({2}, Reals{1, 1})).r2));
  CHECK(std::isnan(regression_metrics(Tensor({2}, Reals{1, 1}), Tensor({2}, Reals{1, NAN})).r2));
}

TEST_CASE("logits are not taken for probabilities", "[metrics]") {
  const Tensor labels({3}, Sizes{0, 1, 1});
  CHECK_THROWS_WITH(classification_metrics(Tensor({3}, Reals{-2, 0.3, 3}), labels), says("not a probability"));
  const Graph graph;
  const Variable logit = graph.placeholder("logit", float64, {"batch"});
  const Variable y = graph.placeholder("y", int64, {"batch"});
  const Task task{{logit, y}, binary_cross_entropy_with_logits(logit, cast(y, float64)), logit, y};
  CHECK(evaluate(task, {Tensor({3}, Reals{0.1, 0.3, 0.4}), labels}).classification->accuracy == Approx(2.0 / 3));

  const Tensor logits({3, 2}, Reals{10, 9, -5, -4, 0, 3});
  CHECK(classification_metrics(logits, labels).mean.roc_auc == 1);
  CHECK_THROWS_WITH(classification_metrics(Tensor::zeros(float32, {2, 3, 4, 3}), Tensor::zeros(int64, {2, 4, 3})),
                    says("do not fit"));
}

TEST_CASE("many classes have only a sparse confusion matrix", "[metrics]") {
  constexpr std::int64_t kClasses = 20000;
  const Tensor scores = Tensor::zeros(float32, {2, kClasses});
  scores.data<float>()[7] = scores.data<float>()[kClasses + 19999] = 1;
  Evaluation evaluation{.classification = classification_metrics(scores, Tensor({2}, Sizes{7, 12345}))};
  CHECK(evaluation.classification->accuracy == 0.5);
  CHECK(evaluation.classification->confusion.empty());
  CHECK(evaluation.classification->sparse_confusion == std::vector<ConfusionCount>{{7, 7, 1}, {12345, 19999, 1}});
  CHECK(to_html({.evaluation = evaluation}).find("Mistaken for") != std::string::npos);
}

}  // namespace dodiff::testing
