#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <iosfwd>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "dodiff/compiler.h"
#include "dodiff/eval.hpp"
#include "dodiff/graph.hpp"
#include "dodiff/profile.hpp"

/// @file
/// @ingroup running
/// Compiles a graph into a function that is fast to call many times.

namespace dodiff {

/// An assignment that a compiled function makes at the end of each call.
struct Update {
  /// The parameter or state variable to change.
  Variable target;
  /// Its new value.
  Variable value;
};
/// A list of updates, such as an optimiser returns.
using Updates = std::vector<Update>;

/// Options for compile().
struct CompileOptions {
  /// If false, the graph runs node by node, with no optimisation. Setting `check_finite` or `listener` has the same
  /// effect.
  bool optimize = true;
  /// The number of threads. With 1, no thread is started. With 0, the number comes from OMP_NUM_THREADS, or, if that is
  /// not set, from the CPU affinity and the container's CPU quota.
  int threads = 0;
  /// Lets a function that updates parameters treat subnormal numbers as zero, which is much faster.
  bool flush_subnormals = true;
  /// The plan cache's size limit, in bytes. The least recently used plans are evicted first. The cache starts smaller,
  /// and grows towards this limit only when evicted plans are needed again.
  std::size_t cache_bytes = std::size_t{1} << 30;
  /// Throws if a NaN or an infinity reaches a result or an update. See EvalOptions::check_finite.
  bool check_finite = false;
  /// Called for each node that runs. See NodeListener.
  NodeListener listener{};
  /// With `bfloat16`, float32 matrix products, convolutions and attention round their operands to bfloat16, which is
  /// faster on a processor with bfloat16 instructions. Their sums and results, all other ops and the parameters stay
  /// float32. So do products that are too small or thin to gain. Any type but these two is an error.
  DType precision = float32;
};

template <std::size_t kCount>
class CountedResults;

/// The outputs of one call. They own their memory, and the function reuses it only after they are destroyed.
///
/// `auto [loss, gradient] = f(x)` binds two outputs, and throws if the function has another number of them. For more
/// than two, see CountedFunction and unpack().
class Results {
 public:
  /// Returns the number of outputs.
  std::size_t size() const { return tensors_->size(); }
  /// Returns one output. Throws if the index is out of range.
  DODIFF_API const Tensor& operator[](std::size_t index) const&;
  /// Returns one output by value when the results are a temporary.
  Tensor operator[](std::size_t index) const&& { return (*this)[index]; }
  /// Returns an iterator to the first output.
  auto begin() const { return tensors_->begin(); }
  /// Returns an iterator past the last output.
  auto end() const { return tensors_->end(); }
  /// Returns the outputs as a vector. Their elements are shared, not copied.
  operator std::vector<Tensor>() const { return *tensors_; }

  /// Returns the outputs for a structured binding of `kCount` names. Throws if there is another number of outputs.
  template <std::size_t kCount>
  CountedResults<kCount> unpack() const {
    require_size(kCount);
    return CountedResults<kCount>(*this);
  }
  /// Returns one of two outputs. A structured binding calls it.
  template <std::size_t kIndex>
  Tensor get() const {
    require_size(2);
    return (*this)[kIndex];
  }

 protected:
  /// Throws unless there are `count` outputs.
  DODIFF_API void require_size(std::size_t count) const;

 private:
  friend class Function;
  explicit Results(std::shared_ptr<const std::vector<Tensor>> tensors) : tensors_(std::move(tensors)) {}
  std::shared_ptr<const std::vector<Tensor>> tensors_;
};

/// Results for a structured binding of `kCount` names.
template <std::size_t kCount>
class CountedResults : public Results {
 public:
  /// Wraps `results`. Their number is checked when they are bound.
  explicit CountedResults(Results results) : Results(std::move(results)) {}
  /// Replaces the results with those of any function.
  CountedResults& operator=(const Results& results) {  // NOLINT(bugprone-derived-method-shadowing-base-method)
    Results::operator=(results);
    return *this;
  }
  /// Returns one of `kCount` outputs. A structured binding calls it.
  template <std::size_t kIndex>
  Tensor get() const {
    require_size(kCount);
    return (*this)[kIndex];
  }
};

/// What a compiled function takes, returns and changes.
struct FunctionSignature {
  /// The name and the type of a variable, as they were when the function was compiled.
  struct Entry {
    /// The variable's full name.
    std::string name;
    /// Its type, which may have named sizes.
    TensorType type;
  };
  /// The arguments of a call, in order.
  std::vector<Entry> inputs;
  /// The results of a call, in order.
  std::vector<Entry> outputs;
  /// The parameters and state that a call updates.
  std::vector<Entry> updates;
};

/// Formats a signature, such as `("x" float32[batch, 3]) -> ("loss" float32[]), updates ("w" float32[3])`.
DODIFF_API std::string to_string(const FunctionSignature& signature);
/// Writes the text of to_string(const FunctionSignature&) to a stream.
DODIFF_API std::ostream& operator<<(std::ostream& stream, const FunctionSignature& signature);

/// An argument of a compiled function: a tensor or a plain number.
template <class T>
concept TensorOrNumber = Number<T> || std::convertible_to<T, Tensor>;

/// A compiled part of a graph.
///
/// The function builds an execution plan once for each set of input shapes. It shares parameters and state with its
/// graph, but later edits to the graph do not change it. Any number of threads may call it at once.
///
/// A call that throws updates nothing. A call throws if a parameter that it updates has since been frozen, or if a
/// constant that it reads has since been thawed.
class Function {
 public:
  /// Creates an undefined function, to assign to later. Every other use of it throws.
  Function() = default;
  /// Returns false for a default-constructed function.
  bool defined() const { return implementation_ != nullptr; }
  /// Returns the names and types of the inputs, the outputs and the updated variables.
  DODIFF_API FunctionSignature signature() const;

  /// Runs the function. Pass one tensor for each input, in order. Throws if a tensor does not match the element type or
  /// the shape of its input.
  ///
  /// For an input with one element, you may pass a plain number, which takes the input's type. A floating-point type
  /// rounds the number, and refuses one that is out of its range. Any other type must hold the number exactly.
  template <TensorOrNumber... Arguments>
  Results operator()(const Arguments&... inputs) const {
    if constexpr ((Number<Arguments> || ...)) {
      return call_with_numbers(std::array<std::variant<Tensor, Scalar>, sizeof...(inputs)>{inputs...});
    } else {
      return (*this)(std::span<const Tensor>(std::array<Tensor, sizeof...(inputs)>{inputs...}));
    }
  }
  /// Runs the function on a list of inputs, such as a `std::vector<Tensor>`.
  DODIFF_API Results operator()(std::span<const Tensor> inputs) const;

  /// Runs the function and writes the results into `outputs`. These tensors must have the results' types and shapes,
  /// and must not overlap any other tensor. If the call throws, their contents are unspecified.
  DODIFF_API void run_into(std::span<const Tensor> inputs, std::span<const Tensor> outputs) const;

  /// Returns the bytes that a call with these input types needs for intermediate values, outputs and scratch memory. If
  /// a size depends on the data, only the steps before that point are counted.
  DODIFF_API std::size_t peak_memory(const std::vector<TensorType>& inputs) const;
  /// Returns the plan for these input types as text, with one line for each step. It shows which ops were fused.
  /// `with_buffers` adds each step's attributes and the memory locations of its operands.
  DODIFF_API std::string describe_plan(const std::vector<TensorType>& inputs, Flag with_buffers = false) const;
  /// Returns the graph for these input types as text, with one line for each node. It shows the graph after the pass
  /// `after_pass`, which is one of compiler_passes(). The default is the last pass.
  DODIFF_API std::string describe_graph(const std::vector<TensorType>& inputs, std::string_view after_pass = {}) const;
  /// Calls the function `calls` times and measures each step. These are ordinary calls, so they apply the updates.
  DODIFF_API Profile profile(std::span<const Tensor> inputs, int calls = 10) const;

 private:
  class Implementation;
  friend DODIFF_API Function compile(const Variables&, const Variables&, const Updates&, const CompileOptions&);
  DODIFF_API explicit Function(std::shared_ptr<Implementation> implementation);
  DODIFF_API Implementation& implementation() const;
  DODIFF_API Results call_with_numbers(std::span<const std::variant<Tensor, Scalar>> inputs) const;

  std::shared_ptr<Implementation> implementation_;
};

/// A Function whose type says how many outputs it has, so that `auto [a, b, c] = f(x)` compiles. compile() returns one
/// for a braced list of three or more outputs.
template <std::size_t kCount>
class CountedFunction : public Function {
 public:
  /// Creates an undefined function.
  CountedFunction() = default;
  /// Wraps `function`. The number of its outputs is checked when they are bound.
  explicit CountedFunction(Function function) : Function(std::move(function)) {}
  /// Converts from a smaller count, so that the two sides of a conditional expression have a common type.
  template <std::size_t kFewer>
    requires(kFewer < kCount)
  CountedFunction(const CountedFunction<kFewer>& function) : Function(function) {}
  /// Replaces the function with any other.
  CountedFunction& operator=(const Function& function) {  // NOLINT(bugprone-derived-method-shadowing-base-method)
    Function::operator=(function);
    return *this;
  }

  /// @{
  /// Runs the function, as Function::operator() does.
  template <TensorOrNumber... Arguments>
  CountedResults<kCount> operator()(const Arguments&... inputs) const {
    return CountedResults<kCount>(Function::operator()(inputs...));
  }
  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method)
  CountedResults<kCount> operator()(std::span<const Tensor> inputs) const {
    return CountedResults<kCount>(Function::operator()(inputs));
  }
  /// @}
};

/// Compiles a function that computes `outputs` from `inputs`. The inputs may be any variables, not only placeholders.
///
/// A call reads the values that parameters and state had before the call, and applies all `updates` together at its
/// end. If the updates come from an optimiser, or change a parameter by a derivative, the function is a training step.
/// Its updates and outputs then share one forward pass in training mode.
DODIFF_API Function compile(const Variables& inputs, const Variables& outputs, const Updates& updates = {},
                            const CompileOptions& options = {});
/// Works like the overload above, and keeps the number of outputs in the function's type.
template <std::size_t kCount>
  requires(kCount > 2)
CountedFunction<kCount> compile(const Variables& inputs,
                                const Variable (&outputs)[kCount],  // NOLINT(modernize-avoid-c-arrays)
                                const Updates& updates = {}, const CompileOptions& options = {}) {
  return CountedFunction<kCount>(compile(inputs, Variables(outputs, outputs + kCount), updates, options));
}

/// Returns the names of the compiler's passes, in the order in which they run.
DODIFF_API std::vector<std::string> compiler_passes();

}  // namespace dodiff

// Structured bindings read these. Doxygen cannot parse them, so it skips them.
/// @cond
// NOLINTBEGIN(bugprone-std-namespace-modification): the standard allows these
template <>
struct std::tuple_size<dodiff::Results> : std::integral_constant<std::size_t, 2> {};
template <std::size_t kCount>
struct std::tuple_size<dodiff::CountedResults<kCount>> : std::integral_constant<std::size_t, kCount> {};
template <std::size_t kIndex>
struct std::tuple_element<kIndex, dodiff::Results> : std::type_identity<dodiff::Tensor> {};
template <std::size_t kIndex, std::size_t kCount>
struct std::tuple_element<kIndex, dodiff::CountedResults<kCount>> : std::type_identity<dodiff::Tensor> {};
// NOLINTEND(bugprone-std-namespace-modification)
/// @endcond
