// Rows count as they do in the loss: in `evaluate`, in metrics, in epochs, in accumulation and across ranks.
#include <cmath>
#include <map>

#include "base/sizes.hpp"
#include "support/catch.hpp"
#include "support/close.hpp"
#include "train/loop/fitting.hpp"

namespace dodiff::testing {
namespace {

// A classifier of 3 classes, whose rows have a label that may be ignored and a weight that may be 0.
struct Weighted {
  explicit Weighted(Dim rows = "batch")
      : x(graph.placeholder("x", float64, {rows, 2})),
        y(graph.placeholder("y", int64, {rows})),
        weight(graph.placeholder("weight", float64, {rows})),
        w(graph.parameter("w", Tensor::normal(float64, {2, 3}, 1))),
        logits(matmul(x, w)) {}

  Variable terms() const { return cross_entropy(logits, maximum(y, 0), {.reduction = Reduction::none}); }
  Variable class_weights() const { return graph.constant(Tensor({3}, Reals{1, 9, 0.5})); }
  Variable rows() const { return cast(size_at(x, 0), float64); }
  Task task(const Variable& loss) const { return {{x, y, weight}, loss, softmax(logits), y}; }

  Graph graph;
  Variable x;
  Variable y;
  Variable weight;
  Variable w;
  Variable logits;
};

const Sizes kLabels{0, 1, -100, -100, 2, 1, 0, 2};
const Reals kWeights{2, 0.5, 0, 0, 1, 0, 3, 1};

Dataset weighted_rows(const Sizes& labels = kLabels) {
  return {Tensor::normal(float64, {8, 2}, 2), Tensor({8}, labels), Tensor({8}, kWeights)};
}

using Loss = Variable (*)(const Weighted&);

// Each has one divisor.
const std::map<std::string, Loss> kMeans{
    {"mean", [](const Weighted& m) { return mean(m.terms()); }},
    {"ignored", [](const Weighted& m) { return cross_entropy(m.logits, m.y, {.ignore_index = -100}); }},
    {"class weights",
     [](const Weighted& m) {
       return nll_loss(log_softmax(m.logits), m.y, {.class_weights = m.class_weights(), .ignore_index = -100});
     }},
    {"weighted_loss", [](const Weighted& m) { return weighted_loss(m.terms(), m.weight); }},
    {"mean_nonzero",
     [](const Weighted& m) { return weighted_loss(m.terms(), m.weight, WeightedReduction::mean_nonzero); }},
    {"masked", [](const Weighted& m) { return sum(m.terms() * m.weight) / sum(m.weight); }},
    {"masked, with a floor",
     [](const Weighted& m) { return sum(where(m.y >= 0, m.terms(), 0)) / maximum(sum(cast(m.y >= 0, float64)), 1); }},
    {"masked by a product", [](const Weighted& m) { return matmul(m.terms(), m.weight) / sum(m.weight); }},
    {"in a block",
     [](const Weighted& m) {
       return checkpoint([](const Variables& in) { return Variables{weighted_loss(in[0], in[1])}; },
                         {m.terms(), m.weight})[0];
     }},
    {"ratio of means", [](const Weighted& m) { return mean(m.terms() * m.weight) / mean(m.weight); }},
    {"reciprocal", [](const Weighted& m) { return sum(m.terms() * m.weight) * (1 / sum(m.weight)); }},
    {"normalised weights", [](const Weighted& m) { return sum(m.terms() * (m.weight / sum(m.weight))); }},
    {"sum over the size", [](const Weighted& m) { return sum(m.terms()) / m.rows(); }},
    {"terms over the size", [](const Weighted& m) { return sum(m.terms() / m.rows()); }},
    {"regularised", [](const Weighted& m) { return weighted_loss(m.terms(), m.weight) + 0.1 * l2_loss(m.w); }},
};

const std::map<std::string, Loss> kOthers{
    {"sum", [](const Weighted& m) { return sum(m.terms() * m.weight) + norm2(m.w); }},
    {"summed op",
     [](const Weighted& m) {
       return cross_entropy(m.logits, m.y, {.reduction = Reduction::sum, .ignore_index = -100});
     }},
    {"two divisors", [](const Weighted& m) { return weighted_loss(m.terms(), m.weight) + mean(square(m.logits)); }},
    {"root", [](const Weighted& m) { return sqrt(mean(square(m.terms()))); }},
    {"norm", [](const Weighted& m) { return norm2(m.terms()); }},
    {"worst row", [](const Weighted& m) { return max(m.terms()); }},
    {"by class", [](const Weighted& m) { return mean(square(mean(softmax(m.logits), 0) - 0.2)); }},
    {"unbiased", [](const Weighted& m) { return sum(m.terms()) / (m.rows() - 1); }},
};

std::map<std::string, Loss> all_losses() {
  std::map<std::string, Loss> all = kMeans;
  all.insert(kOthers.begin(), kOthers.end());
  return all;
}

Task without_metrics(const Weighted& model, Loss loss) { return {{model.x, model.y, model.weight}, loss(model)}; }

double at_once(const Task& task, const Dataset& data) {
  return compile(task.inputs, {task.loss})(data.batch(iota(data.row_count())))[0].item<double>();
}

Tensor trained(Loss loss, const FitOptions& options) {
  const Weighted model;
  fit(without_metrics(model, loss), weighted_rows(), options);
  return model.w.value();
}

}  // namespace

TEST_CASE("the loss of several batches is that of their rows as one", "[weights]") {
  for (const auto& [name, loss] : all_losses()) {
    const Weighted model;
    const Task task = without_metrics(model, loss);
    const double whole = at_once(task, weighted_rows());
    for (const std::int64_t batch : {1, 2, 3, 8}) {
      CAPTURE(name, batch);
      CHECK(evaluate(task, weighted_rows(), {.batch = batch}).loss == Approx(whole).epsilon(1e-12));
    }
    CAPTURE(name);
    const Epoch epoch = fit(task, weighted_rows(),
                            {.optimizer = SGD{.lr = 0}, .batch = 2, .shuffle = false, .validation = weighted_rows()})
                            .epochs[0];
    CHECK(epoch.loss == Approx(whole).epsilon(1e-12));
    CHECK(epoch.validation_loss == Approx(whole).epsilon(1e-12));
  }
}

TEST_CASE("a batch of unknown or fixed size is weighed too", "[weights]") {
  const Weighted named;
  for (const Dim rows : {Dim::unknown(), Dim(2)}) {
    for (const char* name : {"mean", "class weights", "masked", "sum over the size", "terms over the size"}) {
      CAPTURE(to_string(rows), name);
      CHECK(evaluate(without_metrics(Weighted(rows), kMeans.at(name)), weighted_rows(), {.batch = 2}).loss ==
            Approx(at_once(without_metrics(named, kMeans.at(name)), weighted_rows())).epsilon(1e-12));
    }
  }
  const Task literal = without_metrics(Weighted(2), [](const Weighted& m) { return sum(m.terms()) / 2; });
  CHECK(evaluate(literal, weighted_rows(), {.batch = 2}).loss ==
        Approx(at_once(without_metrics(named, kMeans.at("mean")), weighted_rows())));

  // A sum of many batches does not overflow in half precision.
  const Graph graph;
  const Variable x = graph.placeholder("x", float16, {"batch"});
  CHECK(evaluate({{x}, sum(x)}, {Tensor::full(float16, {100}, 1024)}, {.batch = 10}).loss == 102400);
}

TEST_CASE("a user's op may follow the mean", "[weights]") {
  register_op({.name = "float32_doubled", .infer = same_as_input, .kernel = tensor_kernel([](const TensorCall& call) {
                                                                    *call.outputs[0].data<float>() =
                                                                        2 * *call.inputs[0].data<float>();
                                                                  })});
  const Graph graph;
  const Variable x = graph.placeholder("x", float32, {"batch"});
  const Task task{{x}, apply_op("float32_doubled", {mean(x)})};
  CHECK(evaluate(task, {Tensor({3}, std::vector<float>{1, 2, 6})}, {.batch = 2}).loss == 6);
}

TEST_CASE("accumulated batches make the step of one large batch", "[weights]") {
  for (const auto& [name, loss] : kMeans) {
    CAPTURE(name);
    // The windows have 6 rows and 2, and the second batch has no row that counts.
    const Recipe recipe{.optimizer = SGD{.lr = 0.3, .momentum = 0.5}, .accumulate = 3};
    CHECK(close(trained(loss, {.optimizer = recipe, .epochs = 2, .batch = 2, .shuffle = false}),
                trained(loss, {.optimizer = recipe.optimizer, .epochs = 2, .batch = 6, .shuffle = false}), 1e-12));
    CHECK(close(trained(loss, {.optimizer = Recipe{.optimizer = recipe.optimizer, .accumulate = 4}, .batch = 3}),
                trained(loss, {.optimizer = recipe.optimizer, .batch = 8}), 1e-12));
  }
}

TEST_CASE("a run that is stopped within a window applies it", "[weights]") {
  const Graph graph;
  const Variable x = graph.placeholder("x", float64, {"batch"});
  const Variable w = graph.parameter("w", Tensor::scalar(0.0));
  for (const auto& [step, expected] : {std::pair{2, -1.5}, {3, -2.0}, {4, -6.0}}) {
    w.set_value(Tensor::scalar(0.0));
    fit({{x}, mean(w * x)}, {Tensor({5}, Reals{1, 2, 3, 4, 5})},
        {.optimizer = Recipe{.optimizer = SGD{.lr = 1}, .accumulate = 3},
         .batch = 1,
         .shuffle = false,
         .on_step = stop_at_step(step)});
    CHECK(w.value().item<double>() == expected);
  }
}

TEST_CASE("ranks weigh their rows as one process does", "[weights][ranks]") {
  for (const auto& [name, loss] : all_losses()) {
    const std::vector<FitOptions> runs{{.optimizer = SGD{.lr = 0.1}, .epochs = 2, .batch = 6, .shuffle = false},
                                       {.optimizer = Recipe{.optimizer = SGD{.lr = 0.1}, .accumulate = 2}, .batch = 5},
                                       {.optimizer = LBFGS{}, .epochs = 2}};
    for (const FitOptions& options : runs) {
      CAPTURE(name, &options - runs.data());
      const Weighted alone;
      const double epoch_loss = fit(without_metrics(alone, loss), weighted_rows(), options).epochs[0].loss;
      Tensors values(3);
      Reals losses(3);
      CHECK(on_ranks(3, options, [&](int rank, const FitOptions& own) {
              const Weighted model;
              losses[rank] = fit(without_metrics(model, loss), weighted_rows(), own).epochs[0].loss;
              values[rank] = model.w.value();
            }) == std::vector<std::string>(3));
      CHECK(close(values[2], alone.w.value(), 1e-9));
      CHECK(losses[1] == Approx(epoch_loss).epsilon(1e-9));
    }
  }
}

TEST_CASE("metrics give each target the weight that the loss gives it", "[weights][metrics]") {
  const Reals kept{1, 1, 0, 0, 1, 1, 1, 1};
  const std::vector<std::pair<Loss, Reals>> cases{
      {kMeans.at("ignored"), kept},
      {kMeans.at("class weights"), {1, 9, 0, 0, 0.5, 9, 1, 0.5}},
      {kMeans.at("masked, with a floor"), kept},
      {kMeans.at("masked"), kWeights},
      {kMeans.at("regularised"), kWeights},
      {kOthers.at("two divisors"), kWeights},
      {kOthers.at("summed op"), kept},
      {[](const Weighted& m) {
         const CrossEntropyOptions options{.reduction = Reduction::none, .smoothing = 0.1, .ignore_index = -100};
         return weighted_loss(cross_entropy(m.logits, m.y, options), m.weight + 1);
       },
       {3, 1.5, 0, 0, 2, 1, 4, 2}},
  };
  for (const auto& [loss, weights] : cases) {
    CAPTURE(weights);
    const Weighted model;
    const Evaluation result = evaluate(model.task(loss(model)), weighted_rows(), {.batch = 2});
    CHECK(close(result.weights, Tensor({8}, weights), 1e-12));
    const Sizes predicted = run_op("argmax", {result.predictions}, {{"axis", 1}})[0].to_vector<std::int64_t>();
    double right = 0;
    double total = 0;
    for (std::size_t row = 0; row < 8; ++row) {
      right += predicted[row] == kLabels[row] ? weights[row] : 0;
      total += weights[row];
    }
    CHECK(result.classification->accuracy == Approx(right / total));
  }

  const Weighted model;
  CHECK_THROWS_WITH(evaluate(model.task(kMeans.at("ignored")(model)), weighted_rows(Sizes(8, -100))),
                    says("every target"));
  CHECK_THROWS_WITH(fit(without_metrics(model, kMeans.at("ignored")), weighted_rows(Sizes(8, -100))),
                    says("every row"));
}

TEST_CASE("rows that a boolean mask drops from the loss do not count in the metrics", "[weights][metrics]") {
  const Graph graph;
  const Variable scores = graph.placeholder("scores", float64, {"batch", 2});
  const Variable y = graph.placeholder("y", int64, {"batch"});
  const Variable valid = graph.placeholder("valid", boolean, {"batch"});
  const Dataset data{Tensor({4, 2}, Reals{5, 0, 0, 5, 5, 0, 0, 5}), Tensor({4}, Sizes{0, 0, 1, 1}),
                     Tensor({4}, Sizes{1, 1, 0, 1}).cast(boolean)};
  for (const Variable& loss : {mean(boolean_mask(cross_entropy(scores, y, {.reduction = Reduction::none}), valid)),
                               cross_entropy(boolean_mask(scores, valid), boolean_mask(y, valid))}) {
    for (const std::int64_t batch : {1, 4}) {
      const Evaluation result = evaluate({{scores, y, valid}, loss, softmax(scores), y}, data, {.batch = batch});
      CHECK(result.classification->accuracy == Approx(2.0 / 3));
    }
  }
}

TEST_CASE("masks reach sequences and regression, and a prediction is no mask", "[weights][metrics]") {
  const Graph graph;
  const Variable scores = graph.placeholder("scores", float64, {"batch", 2, 2});
  const Variable tokens = graph.placeholder("tokens", int64, {"batch", 2});
  const Variable flat = cross_entropy(reshape(scores, {-1, 2}), reshape(tokens, -1), {.ignore_index = 7});
  const Dataset sequences{Tensor({2, 2, 2}, Reals{5, 0, 0, 5, 5, 0, 5, 0}), Tensor({2, 2}, Sizes{0, 7, 1, 0})};
  CHECK(evaluate({{scores, tokens}, flat, softmax(scores), tokens}, sequences).classification->accuracy ==
        Approx(2.0 / 3));
  const Variable by_channel = cross_entropy(scores, tokens, {.axis = 1, .ignore_index = 7});
  CHECK(evaluate({{scores, tokens}, by_channel, softmax(scores, 1), tokens}, sequences).classification->confusion ==
        std::vector<Sizes>{{2, 0}, {1, 0}});

  const Variable p = graph.placeholder("p", float64, {"batch", 1});
  const Variable y = graph.placeholder("y", float64, {"batch", 1});
  const Variable known = logical_not(is_nan(y));
  const Variable masked = sum(where(known, square(p - y), 0)) / sum(cast(known, float64));
  const Evaluation result = evaluate({{p, y}, masked, p, y},
                                     {Tensor({3, 1}, Reals{1, 2, 3}), Tensor({3, 1}, Reals{2, NAN, 6})}, {.batch = 1});
  CHECK(result.loss == 5);
  CHECK(result.regression->mse == 5);
  const Dataset pairs{Tensor({2, 1}, Reals{1, 5}), Tensor({2, 1}, Reals{2, 3})};
  for (const Variable& loss : {mean(where(p > y, p - y, 0)), mean(y * (log(y) - p)), mean_squared_error(p, y)}) {
    CHECK(evaluate({{p, y}, loss, p, y}, pairs).regression->mse == 2.5);
  }
}

}  // namespace dodiff::testing
