// What the library does to, and needs of, the program around it.
#ifndef _WIN32
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>
#endif

#include <atomic>
#include <cfenv>
#include <future>
#include <limits>

#include "compiler/model.hpp"
#include "dodiff/control_flow.hpp"
#include "dodiff/fit.hpp"
#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/math.hpp"
#include "dodiff/ops/matmul.hpp"
#include "dodiff/ops/normalization.hpp"
#include "dodiff/ops/reductions.hpp"
#include "runtime/threads.hpp"
#include "support/system.hpp"
#include "support/threads.hpp"

namespace dodiff::testing {
namespace {

// Large enough that its steps have many blocks, and so does the product that planning folds.
struct WideModel {
  Variable output() const {
    const Variable fixed = graph.constant(Tensor::uniform(float32, {192, 192}, 3, -0.1, 0.1));
    const ScanBody body = [&](const Variables& carries, const Variables&) -> ScanResult {
      return {.carries = {tanh(matmul(carries[0], w))}};
    };
    return scan(body, {softmax(matmul(x, matmul(fixed, fixed))) / 3}, {}, {.length = 2}).carries[0];
  }
  Function function(const CompileOptions& options) const { return compile({x}, {y}, {}, options); }

  Graph graph;
  Variable x = graph.placeholder("x", float32, {"batch", 192});
  Variable w = graph.parameter("w", Tensor::uniform(float32, {192, 192}, 1, -0.1, 0.1));
  Variable y = output();
  Tensor batch = Tensor::uniform(float32, {128, 192}, 2);
  Tensor expected = function({.threads = 1})(batch)[0];
};

// On a new thread, for which OpenMP has no pool yet.
bool starts_threads(const std::function<void()>& action) {
  const auto watched = [&] {
    const std::set<std::int64_t> before = thread_ids().value();
    action();
    return !std::ranges::includes(before, thread_ids().value());
  };
  return std::async(std::launch::async, watched).get();
}

}  // namespace

TEST_CASE("one thread means that none is started", "[host][threads]") {
  if (!thread_ids()) return;
  const WideModel model;
  const Variable loss = mean(square(model.y));
  const CompileOptions one{.optimize = GENERATE(true, false), .threads = 1};
  CHECK(!starts_threads([&] { model.function(one)(model.batch); }));
  CHECK(!starts_threads([&] { eval(grad(loss, model.w), {{model.x, model.batch}}, {.threads = 1}); }));
  const Task task{.inputs = {model.x}, .loss = loss};
  const Dataset data{model.batch};
  CHECK(!starts_threads([&] { fit(task, data, {.batch = 128, .validation = data, .compile = one}); }));
  CHECK(!starts_threads([&] { fit(task, data, {.optimizer = LBFGS{}, .compile = one}); }));
  // LLVM's runtime may serve a new thread from threads that it has.
#ifndef __clang__
  CHECK(starts_threads([&] { model.function({.threads = 2})(model.batch); }) == (runtime::thread_count(2) == 2));
#endif
}

TEST_CASE("a function may be called inside the host's parallel region", "[host][threads]") {
  const WideModel model;
  const Function function = model.function({.threads = 3});
  std::atomic<int> wrong = 0;
  runtime::run_on_threads(3, [&](int, int) {
    for (int call = 0; call < 3; ++call) wrong += identical(function(model.batch)[0], model.expected) ? 0 : 1;
  });
  CHECK(wrong == 0);
}

TEST_CASE("host threads that each have a team train shared parameters as one thread would", "[host][threads]") {
  constexpr int kHosts = 3;
  constexpr int kSteps = 4;
  const auto trained = [](int hosts, int threads) {
    const WideModel model;
    const Function step =
        compile({model.x}, {}, {{model.w, model.w - grad(mean(model.y), model.w)}}, {.threads = threads});
    const Function read = model.function({.threads = threads});
    on_threads(hosts, [&](int /*host*/) {
      for (int call = 0; call < kHosts * kSteps / hosts; ++call) {
        step(model.batch);
        read(model.batch);
      }
    });
    return model.w.value();
  };
  CHECK(same_bits(trained(kHosts, 2), trained(1, 1)));
}

#ifndef _WIN32
TEST_CASE("a forked child can use what its parent has run on threads", "[host]") {
  const WideModel model;
  const Function function = model.function({.threads = 2});
  function(model.batch);
  const pid_t child = fork();
  if (child == 0) {
    alarm(600);
    const bool right = identical(function(model.batch)[0], model.expected) &&
                       identical(model.function({.threads = 3})(model.batch)[0], model.expected) &&
                       close(eval(model.y, {{model.x, model.batch}}, {.threads = 2}), model.expected);
    _exit(right ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  CHECK(status == 0);
  CHECK(same_bits(function(model.batch)[0], model.expected));
}
#endif

#ifdef __GLIBC__
TEST_CASE("a call goes on alone if the system refuses it threads", "[host]") {
  const WideModel model;
  const Function function = model.function({.threads = 4});
  Tensor result;
  CHECK(!starts_threads([&] {
    pthread_attr_t usual;
    pthread_attr_t impossible;
    pthread_getattr_default_np(&usual);
    pthread_attr_init(&impossible);
    pthread_attr_setstacksize(&impossible, std::numeric_limits<std::size_t>::max() / 64 * 63);
    pthread_setattr_default_np(&impossible);
    result = function(model.batch)[0];
    pthread_setattr_default_np(&usual);
  }));
  CHECK(same_bits(result, model.expected));
}

TEST_CASE("the host's floating-point traps are neither sprung nor cleared", "[host][mode]") {
  constexpr int kTraps = FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW;
  const Graph graph;
  const Variable x = graph.placeholder("x", float32, {"n"});
  const Variable y = log(x - 1) + exp(x + 1000) / x + log(graph.constant(Tensor::scalar(-1.0f)));
  const Variables outputs{y, mean(y), grad(sum(y), x)};
  const Function function = compile({x}, outputs, {}, {.optimize = GENERATE(true, false), .threads = 2});
  const auto trapping = [&] {
    feenableexcept(kTraps);
    const int before = fegetexcept();
    for (const std::int64_t count : {0, 3, 100'000}) function(Tensor::zeros(float32, {count}));
    const bool kept = fegetexcept() == before;
    fedisableexcept(kTraps);
    return kept;
  };
  CHECK(std::async(std::launch::async, trapping).get());
}
#endif

}  // namespace dodiff::testing
