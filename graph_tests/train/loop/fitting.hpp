#pragma once

#include <condition_variable>
#include <cstring>
#include <mutex>
#include <thread>

#include "dodiff/dodiff.hpp"

// What the tests of `fit` share.
namespace dodiff::testing {

using Reals = std::vector<double>;
using Tensors = std::vector<Tensor>;

// Regression on 3 features. A noisy one has batch norm and dropout.
struct Model {
  explicit Model(bool noisy = false, std::uint64_t seed = 0) {
    graph.set_seed(seed);
    const Variable x = graph.placeholder("x", float64, {"batch", 3});
    const Variable y = graph.placeholder("y", float64, {"batch", 1});
    Variable h = tanh(layers::dense(x, "hidden", 8));
    if (noisy) h = layers::dropout(layers::batch_norm(h, "norm"), 0.2);
    const Variable prediction = layers::dense(h, "output", 1);
    task = {.inputs = {x, y}, .loss = mean_squared_error(prediction, y), .prediction = prediction, .target = y};
  }

  Tensors values() const {
    Tensors all;
    for (const VariableKind kind : {VariableKind::parameter, VariableKind::state}) {
      for (const Variable& variable : graph.variables(kind)) all.push_back(variable.value());
    }
    return all;
  }

  Graph graph;
  Task task;
};

inline Dataset rows_of(std::int64_t count, std::uint64_t seed = 1) {
  const Tensor xs = Tensor::normal(float64, {count, 3}, seed);
  return {xs, run_op("matmul", {xs, Tensor({3, 1}, Reals{0.5, -0.25, 0.1})})[0]};
}

inline FitListener stop_at_step(std::int64_t step) {
  return [step](Progress& progress) { progress.stop = progress.history.steps == step; };
}

// MinGW's std::barrier can miss a notification, and then waits for ever.
class Barrier {
 public:
  explicit Barrier(int count) : count_(count) {}

  void arrive_and_wait() {
    std::unique_lock lock(mutex_);
    const std::int64_t needed = (arrivals_++ / count_ + 1) * count_;
    if (arrivals_ == needed) all_here_.notify_all();
    all_here_.wait(lock, [&] { return arrivals_ >= needed; });
  }

 private:
  int count_;
  std::int64_t arrivals_ = 0;
  std::mutex mutex_;
  std::condition_variable all_here_;
};

// Ranks that are threads.
class ThreadRank : public Communicator {
 public:
  ThreadRank(int rank, Tensors& posted, Barrier& barrier) : rank_(rank), posted_(posted), barrier_(barrier) {}
  int rank() const override { return rank_; }
  int size() const override { return static_cast<int>(posted_.size()); }
  void sum(const Tensor& values) const override {
    exchange(values, [&] {
      Tensor total = posted_[0];
      for (int other = 1; other < size(); ++other) total = run_op("add", {total, posted_[other]})[0];
      return total;
    });
  }
  void broadcast(const Tensor& values, int root) const override {
    exchange(values, [&] { return posted_[root]; });
  }

 private:
  void exchange(const Tensor& values, const std::function<Tensor()>& combine) const {
    posted_[rank_] = values.clone();
    barrier_.arrive_and_wait();
    const Tensor result = combine();
    if (values.byte_count() > 0) std::memcpy(values.bytes(), result.bytes(), values.byte_count());
    barrier_.arrive_and_wait();
  }

  int rank_;
  Tensors& posted_;
  Barrier& barrier_;
};

// Returns each rank's error.
inline std::vector<std::string> on_ranks(int count, FitOptions options,
                                         const std::function<void(int, const FitOptions&)>& run) {
  Tensors posted(count);
  Barrier barrier(count);
  std::vector<std::string> errors(count);
  options.compile.threads = 1;
  std::vector<std::thread> threads(count);
  for (int rank = 0; rank < count; ++rank) {
    threads[rank] = std::thread([&, rank, options]() mutable {
      const ThreadRank communicator(rank, posted, barrier);
      options.communicator = &communicator;
      try {
        run(rank, options);
      } catch (const Error& error) {
        errors[rank] = error.what();
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  return errors;
}

}  // namespace dodiff::testing
