#include "transforms/random_graph.hpp"

#include <cmath>
#include <cstdlib>

#include "dodiff/compile.hpp"
#include "dodiff/io.hpp"
#include "dodiff/vmap.hpp"
#include "support/catch.hpp"
#include "transforms/helpers.hpp"

// DODIFF_GRAPHS sets how many graphs are tried, and DODIFF_FIRST_SEED the first one's seed. Each gets all five checks.
// One in DODIFF_THOROUGH_EVERY also has its second derivatives, jvp and vmap compiled and saved, is verified, and
// is run at other sizes.
namespace dodiff::testing {
namespace {

constexpr double kTolerance = 1e-9;

std::uint64_t setting(const char* name, std::uint64_t fallback) {
  const char* text = std::getenv(name);
  return text == nullptr ? fallback : std::stoull(text);
}

template <class List>
List joined(List first, const List& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

// A direction that is no constant tensor, whatever the shape.
Variables directions_for(const Variables& variables) {
  Variables directions;
  for (const Variable& variable : variables) {
    const Variable places = cast(arange(variable.graph(), element_count(variable)), float64);
    directions.push_back(reshape(cos(places * 1.7 + static_cast<double>(directions.size())), shape_of(variable)));
  }
  return directions;
}

double dot(std::span<const Tensor> a, std::span<const Tensor> b) {
  double total = 0;
  for (std::size_t i = 0; i < a.size(); ++i) {
    const double* other = b[i].data<double>();
    for (const double value : a[i].values<double>()) total += value * *other++;
  }
  return total;
}

// a + factor * b
Tensors moved(const Tensors& a, double factor, const Tensors& b) {
  Tensors sums;
  for (const Tensor& start : a) {
    const double* step = b[sums.size()].data<double>();
    for (double& value : sums.emplace_back(start.clone()).values<double>()) value += factor * *step++;
  }
  return sums;
}

// The random function and its derivatives, on placeholders but for a first input of static shape, which is a parameter.
class Trial {
 public:
  Trial(const RandomGraph& function, bool thorough) : function_(function), thorough_(thorough), point_(values(0)) {
    for (std::size_t i = 0; i < function.input_count(); ++i) {
      const bool is_stored = i == 0 && function.shape(i).is_static();
      xs_.push_back(is_stored ? graph_.parameter("", point_[i]) : graph_.placeholder("", float64, function.shape(i)));
    }
    ys_ = function(xs_);
    cotangents_ = directions_for(ys_);
    gradients_ = vjp(ys_, xs_, cotangents_);
    first_order_ = joined(ys_, gradients_);
    at_point_ = eval(first_order_, feeds(point_));
  }

  // Adds the product of the Hessian and a direction, and of the Jacobian and the same.
  void add_higher_derivatives() {
    tangents_ = directions_for(xs_);
    curvatures_ = vjp(gradients_, xs_, tangents_);
    pushed_ = jvp(ys_, xs_, tangents_);
    if (thorough_) graph_.verify();
  }

  void check_json() const {
    INFO("the JSON round trip changes nothing");
    const Variables outputs = joined(first_order_, joined(curvatures_, pushed_));
    graph_.set_outputs(outputs);
    const std::string text = to_json(graph_);
    const Graph loaded = from_json(text);
    const bool same_text = !thorough_ || to_json(loaded) == text;
    CHECK(same_text);
    Feeds fed;
    for (const Variable& x : graph_.placeholders()) fed.push_back({loaded[x.name()], fed_values(point_)[fed.size()]});
    CHECK(same_bits(eval(loaded.outputs(), fed), at_point(outputs)));
  }

  void check_adjoint() const {
    INFO("jvp is the adjoint of vjp");
    CHECK(close(reals({dot(at_point(pushed_), at_point(cotangents_))}),
                reals({dot(at_point(tangents_), at_point(gradients_))}), kTolerance));
  }

  // Returns false, having checked nothing, if the point lies on a kink.
  bool check_differences() const {
    INFO("first and second derivatives match finite differences");
    constexpr double kAgreement = 1e-5;
    const Tensors direction = at_point(tangents_);
    const Tensors cotangents = at_point(cotangents_);
    const Tensors analytic = joined({reals({dot(direction, at_point(gradients_))})}, at_point(curvatures_));
    const auto objective = [&](const Tensors& all) {
      return joined({reals({dot(cotangents, all)})}, Tensors(all.begin() + std::ssize(ys_), all.end()));
    };
    const Tensors middle = objective(at_point_);
    const Tensors zeros = moved(middle, -1, middle);
    const auto slope = [&](double step) {
      const Tensors there = objective(eval(first_order_, feeds(moved(point_, step, direction))));
      return moved(zeros, 1 / step, moved(there, -1, middle));
    };
    // A shorter step stops before a kink that is near. Where there is none, the two sides come together.
    Tensors central;
    bool is_smooth = false;
    for (const double step : {1e-6, 1e-7, 1e-8}) {
      const Tensors above = slope(step);
      const Tensors below = slope(-step);
      central = moved(above, 0.5, moved(below, -1, above));
      if (close(central, analytic, kAgreement)) break;
      is_smooth = is_smooth || close(above, below, 10 * kAgreement);
    }
    if (!is_smooth && !close(central, analytic, kAgreement)) return false;
    CHECK(close(central, analytic, kAgreement));
    return true;
  }

  void check_vmap() const {
    INFO("vmap equals a loop");
    const Graph graph;
    Tensors second = point_;
    Variables inputs;
    Variables batches;
    Tensors fed;
    for (std::size_t i = 0; i < point_.size(); ++i) {
      Dims dims = function_.shape(i).dims();
      const bool batched = i == 0 || (dims.size() + i) % 2 == 0;
      if (batched) dims.insert(dims.begin(), point_.size() == 3 ? Dim("samples") : Dim(2));
      if (batched) second[i] = drawn(point_[i].shape(), i);
      const Variable input = graph.placeholder("", float64, dims);
      fed.push_back(batched ? pair_of(point_[i], second[i]) : point_[i]);
      inputs.push_back(batched ? Variable() : input);
      if (batched) batches.push_back(input);
    }
    const GraphFunction with_gradients = [&](const Variables& sample) {
      Variables xs = inputs;
      auto next = sample.begin();
      for (Variable& x : xs) x = x.defined() ? x : *next++;
      const Variables ys = function_(xs);
      return joined(ys, vjp(ys, xs, directions_for(ys)));
    };
    const Variables mapped = vmap(with_gradients, batches);
    if (thorough_) graph.verify();
    Tensors looped;
    for (const Tensor& value : eval(first_order_, feeds(second)))
      looped.push_back(pair_of(at_point_[looped.size()], value));
    Feeds feeds;
    for (const Variable& input : graph.placeholders()) feeds.push_back({input, fed[feeds.size()]});
    CHECK(close(eval(mapped, feeds), looped, kTolerance));
    if (thorough_) CHECK(close(compile(graph.placeholders(), mapped)(fed), looped, kTolerance));
  }

  void check_optimized() const {
    INFO("optimised equals unoptimised");
    const Variables inputs = graph_.placeholders();
    if (thorough_) {
      for (const Variables& outputs : {ys_, pushed_})
        CHECK(close(compile(inputs, outputs)(fed_values(point_)), at_point(outputs), kTolerance));
    }
    if (function_.is_large()) {
      const auto on = [&](int threads) { return compile(inputs, gradients_, {}, {.threads = threads}); };
      CHECK(same_bits(on(1)(fed_values(point_)), on(3)(fed_values(point_))));
    }
    const Variables outputs = thorough_ ? joined(first_order_, curvatures_) : first_order_;
    const Variable stepped = xs_[0] - 0.01 * tanh(gradients_[0]);
    const Updates updates = graph_.parameters().empty() ? Updates() : Updates{{xs_[0], stepped}};
    const Function step = compile(inputs, outputs, updates);
    for (int variant = 0; variant <= (thorough_ ? 1 : 0); ++variant) {
      Tensors point = values(variant);
      if (!updates.empty()) point[0] = xs_[0].value();
      const Tensors expected = eval(outputs, feeds(point));
      const Tensor expected_update = eval(stepped, feeds(point));
      CHECK(close(step(fed_values(point)), expected, kTolerance));
      if (!updates.empty()) CHECK(close(xs_[0].value(), expected_update, kTolerance));
    }
  }

 private:
  static Tensor pair_of(const Tensor& first, const Tensor& second) {
    return {joined(Sizes{2}, first.shape()), joined(first.to_vector<double>(), second.to_vector<double>())};
  }

  Tensors values(int variant) const {
    Tensors all;
    for (std::size_t i = 0; i < function_.input_count(); ++i) all.push_back(function_.value(i, variant));
    return all;
  }

  Tensors fed_values(const Tensors& point) const {
    return {point.begin() + (xs_[0].kind() == VariableKind::parameter ? 1 : 0), point.end()};
  }

  Feeds feeds(const Tensors& point) const {
    Feeds all;
    for (const Variable& x : xs_) all.push_back({x, point[all.size()]});
    return all;
  }

  Tensors at_point(const Variables& variables) const { return eval(variables, feeds(point_)); }

  const RandomGraph& function_;
  bool thorough_;
  Tensors point_;
  Graph graph_;
  Variables xs_;
  Variables ys_;
  Variables cotangents_;
  Variables gradients_;
  Variables first_order_;
  Tensors at_point_;  // of first_order_
  Variables tangents_;
  Variables curvatures_;
  Variables pushed_;
};

// Returns whether finite differences could be checked. The checks that stay at one point come first, as eval
// remembers what they share.
bool check_graph(const RandomGraph& function, bool thorough) {
  Trial trial(function, thorough);
  const bool saves_all = thorough && !function.is_large();
  if (!saves_all) trial.check_json();
  trial.add_higher_derivatives();
  if (saves_all) trial.check_json();
  trial.check_adjoint();
  trial.check_optimized();
  const bool is_smooth = trial.check_differences();
  trial.check_vmap();
  return is_smooth;
}

}  // namespace

TEST_CASE("random graphs keep their values and derivatives under every transform", "[random]") {
  const std::uint64_t first = setting("DODIFF_FIRST_SEED", 0);
  const std::uint64_t count = setting("DODIFF_GRAPHS", 300);
  const std::uint64_t thorough_every = std::max<std::uint64_t>(setting("DODIFF_THOROUGH_EVERY", 1), 1);
  std::vector<std::uint64_t> on_kinks;
  for (std::uint64_t seed = first; seed < first + count; ++seed) {
    INFO("DODIFF_FIRST_SEED=" << seed);
    bool is_smooth = true;
    CHECK_NOTHROW(is_smooth = check_graph(RandomGraph(seed), seed % thorough_every == 0));
    if (!is_smooth) on_kinks.push_back(seed);
  }
  if (!on_kinks.empty()) WARN("no finite differences, for a kink: " << Catch::Detail::stringify(on_kinks));
  CHECK(on_kinks.size() <= 1 + (count / 200));
}

}  // namespace dodiff::testing
