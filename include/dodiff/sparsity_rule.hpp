#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>

#include "dodiff/op_context.hpp"

/// @file
/// @ingroup extending
/// The argument of an op's sparsity rule (see docs/guides/adding-an-op.md).

namespace dodiff {

/// A handle to the set of things that one element depends on. It is valid only while the rule runs.
enum class Dependencies : std::uint32_t {
  none = 0,  ///< The empty set.
};

/// The argument of OpDef::sparsity. All shapes and attributes are concrete, and elements count in row-major order.
///
/// At first no element of a result depends on anything. The rule must add every input element that can change it, but
/// may leave out indices and conditions, which only select other elements. To add too much is safe.
class SparsityContext : public KernelContext {
 public:
  /// Use this in depends_along() for an axis whose positions are mixed.
  static constexpr std::int64_t kMixed = -1;

  using KernelContext::KernelContext;

  /// Returns whether any element of an input depends on anything. A rule may skip an input that does not.
  virtual bool varies(std::size_t input) const = 0;
  /// Returns the value of an input if constants alone decide it, and an undefined tensor otherwise.
  virtual Tensor known_value(std::size_t input) const = 0;
  /// Returns a bool tensor in an input's shape that is false where the input is always zero, such as at the zeros of a
  /// constant that a parameter scales. The tensor is undefined if no such element is known.
  virtual Tensor known_nonzeros(std::size_t input) const = 0;

  /// Returns what an element of an input depends on.
  virtual Dependencies of(std::size_t input, std::int64_t element) const = 0;
  /// Returns the union of two sets.
  virtual Dependencies unite(Dependencies a, Dependencies b) const = 0;
  /// Makes an element of a result depend on `more` too.
  virtual void add(std::int64_t element, Dependencies more, std::size_t output = 0) const = 0;
  /// Makes an element of a result depend on `only`, and on nothing that was added to it before.
  virtual void set(std::int64_t element, Dependencies only, std::size_t output = 0) const = 0;

  /// Makes each element of a result depend on the elements of `input` that have the same position along some axes.
  /// `axes` has, for each axis of the input, the matching axis of the result or kMixed. Axes of different sizes count
  /// as mixed.
  virtual void depends_along(std::size_t input, const Sizes& axes, std::size_t output = 0) const = 0;
  /// Makes each element of a result depend on the same element of `input`, after broadcasting.
  virtual void depends_elementwise(std::size_t input, std::size_t output = 0) const = 0;
  /// Gives the results the dependencies of the variables that `function` computes from the inputs with other ops. Those
  /// variables must have the results' shapes, but need not have their values.
  virtual void depends_as(const std::function<Variables(const BuildContext&)>& function) const = 0;

 protected:
  ~SparsityContext() = default;
};

}  // namespace dodiff
