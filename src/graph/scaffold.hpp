#pragma once

#include <utility>

#include "graph/builder.hpp"

namespace dodiff {

// Whatever is added to the graph while this lives is removed at its end. Functions compiled meanwhile keep working,
// and a second scaffold gives the same names and the same random streams as the first. Optimisers start afresh in it.
class Scaffold {
 public:
  explicit Scaffold(const Graph& graph)
      : data_(Access::data(graph)),
        transaction_(data_),
        outputs_(data_.outputs),
        next_stream_(data_.next_stream),
        first_reusable_state_(std::exchange(data_.first_reusable_state, transaction_.first_variable())) {}
  Scaffold(const Scaffold&) = delete;
  Scaffold& operator=(const Scaffold&) = delete;
  ~Scaffold() {
    data_.outputs = std::move(outputs_);
    data_.next_stream = next_stream_;
    data_.first_reusable_state = first_reusable_state_;
    transaction_.discard();
  }

 private:
  GraphData& data_;
  Transaction transaction_;
  Ids outputs_;
  std::int64_t next_stream_;
  Id first_reusable_state_;
};

}  // namespace dodiff
