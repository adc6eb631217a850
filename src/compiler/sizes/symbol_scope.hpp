#pragma once

#include <cstddef>
#include <cstdint>
#include <set>
#include <unordered_map>
#include <vector>

#include "compiler/sizes/guards.hpp"
#include "compiler/sizes/signatures.hpp"
#include "graph/inference_observer.hpp"

// Running passes on symbolic sizes. What makes a rewrite right must be provable, or be assumed here. What only makes it
// fast may be read from the typical sizes.
namespace dodiff::compiler {

// While it lives, its thread's passes work on `typical.size()` symbols. It collects what they assume.
class SymbolScope final : SizeAssumptions, InferenceObserver {
 public:
  explicit SymbolScope(const Sizes& typical);
  ~SymbolScope();

  void set_typical(const Sizes& typical);
  const Assumptions& assumptions() const { return assumptions_; }
  // The scope of the calling thread. Throws NotYetKnown if it has none.
  static SymbolScope& current();

  std::int64_t typical(Dim dim);
  const Dims& typical_symbols() const { return typical_; }
  // A symbol that the function does not use. A subgraph may take it as the size of an input.
  Dim spare_symbol() const { return size_symbol(typical_.size()); }

 private:
  // A shape rule that is running.
  struct OpenRule {
    bool has_inner_rules = false;
    bool has_skipped_checks = false;
  };

  void assume_equal(Dim a, Dim b) override;
  void assume_at_least(Dim dim, std::int64_t least) override;
  void note_possibly_equal(Dim a, Dim b) override;
  void note_skipped_check() override;
  std::vector<Facts> observe(const InferContext& op, Infer infer) override;

  bool are_own(SymbolSet symbols) const;
  void record(const InferContext& op, const std::vector<Facts>& results, const OpenRule& rule);
  void record_shape(const Shape& shape);

  SymbolScope* outer_;
  Dims typical_;
  std::unordered_map<std::int64_t, std::int64_t> typical_values_;
  Assumptions assumptions_;
  std::vector<OpenRule> open_;
  // What has been recorded.
  Signatures signatures_;
  std::set<std::pair<std::int64_t, std::int64_t>> equal_;
  std::set<std::pair<std::int64_t, std::int64_t>> at_least_;
};

// A static size itself, or the value that a symbolic one typically has. Throws NotYetKnown for any other.
inline std::int64_t typical(Dim dim) { return dim.is_static() ? dim.size() : SymbolScope::current().typical(dim); }
std::int64_t typical_count(const Shape& shape);
std::uint64_t typical_bytes(const TensorType& type);

}  // namespace dodiff::compiler
