#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "compiler/schedule/tasks.hpp"
#include "interpreter/interpreter.hpp"

namespace dodiff::compiler {

// Works out views and walks again after the sizes in their graph have changed. Views that are derived alike share the
// work.
class Layouts {
 public:
  // `first_alike` has, for each of the work's derivations, the first one that always gives the same layout.
  Layouts(const GraphData& graph, const Work& work, Ids first_alike);

  // Says that the sizes have changed.
  void expire() { ++version_; }
  // Each returns false if some view cannot be had with these sizes.
  bool refresh(View& view);
  bool refresh(Task& task);

 private:
  bool derive(const Derivation& derivation, Layout& layout);

  const GraphData& graph_;
  const Work& work_;
  Ids first_alike_;
  std::vector<Layout> layouts_;
  std::vector<std::uint64_t> versions_;
  std::uint64_t version_ = 1;
  // These keep their memory between calls.
  Ids pending_;
  Layout dense_;
  std::vector<const Facts*> operands_;
  Interpreter binder_;
};

}  // namespace dodiff::compiler
