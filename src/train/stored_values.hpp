#pragma once

#include <memory>
#include <string>
#include <vector>

#include "dodiff/io.hpp"

namespace dodiff {
struct Cell;
}

namespace dodiff::train {

// The parameters and state that a graph has at one moment. Their values stay in reach once they are removed from it.
class StoredValues {
 public:
  StoredValues() = default;
  explicit StoredValues(const Graph& graph);

  // Under their names behind `prefix`. Nothing is copied until a step would overwrite it.
  NamedTensors read(const std::string& prefix = {}) const;
  // Throws, before it changes any, unless the tensors behind `prefix` are exactly these variables'.
  void write(const NamedTensors& tensors, const std::string& prefix = {}) const;
  // Throws if a value that was finite at first no longer is.
  void require_finite() const;
  // Moves the random state, if there is one, by so many seeds and runs.
  void shift_random_state(std::int64_t seeds, std::int64_t runs) const;

 private:
  struct Entry {
    std::string name;
    std::shared_ptr<Cell> cell;
    bool was_finite;
  };
  std::vector<Entry> entries_;
};

}  // namespace dodiff::train
