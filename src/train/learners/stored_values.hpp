#pragma once

#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "dodiff/io.hpp"

namespace dodiff {
struct Cell;
}

namespace dodiff::train {

// The two words of a graph's random state.
struct RandomWords {
  std::uint64_t seed = 0;
  std::uint64_t runs = 0;
};

// The parameters and state that a graph has at one moment. Their values stay in reach once they are removed from it.
class StoredValues {
 public:
  StoredValues() = default;
  explicit StoredValues(const Graph& graph);

  // Returns the values, with `prefix` before each name. Nothing is copied: a step writes to a spare tensor while the
  // old one is held.
  NamedTensors read(const std::string& prefix = {}) const;
  // Throws unless the tensors whose names start with `prefix` have exactly these variables' names and types.
  void require_fit(const NamedTensors& tensors, const std::string& prefix = {}) const;
  // Calls `require_fit`, and then writes the values.
  void write(const NamedTensors& tensors, const std::string& prefix = {}) const;

  // As `read` and `write`, in a fixed order, and with no allocation once `values` has its size.
  void hold(std::vector<Tensor>& values) const;
  void put_back(const std::vector<Tensor>& values) const;

  // Whether training has produced this value, so that no file may have it.
  bool is_trained(const std::string& name) const;
  void note_trained(const std::set<std::string>& names) const;

  // The name of a value that was finite at first and no longer is.
  std::optional<std::string> first_not_finite() const;

  bool has_random_state() const { return random_state_ != nullptr; }
  // Without a random state, they give zeros and do nothing.
  RandomWords random_words() const;
  void set_random_words(RandomWords words) const;

 private:
  struct Entry {
    std::string name;
    std::shared_ptr<Cell> cell;
    bool was_finite;
  };
  std::vector<Entry> entries_;
  std::shared_ptr<Cell> random_state_;
};

// Restores a graph's random state when it is destroyed.
class SameDraws {
 public:
  explicit SameDraws(const Graph& graph);
  SameDraws(const SameDraws&) = delete;
  SameDraws& operator=(const SameDraws&) = delete;
  ~SameDraws();

 private:
  std::shared_ptr<Cell> cell_;
  Tensor value_;
};

bool has_only_finite(const Tensor& tensor);

}  // namespace dodiff::train
