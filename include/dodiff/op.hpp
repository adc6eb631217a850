#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "dodiff/compiler.h"
#include "dodiff/op_context.hpp"

/// @file
/// @ingroup extending
/// Defines ops, and registers and looks them up (see docs/guides/adding-an-op.md).

namespace dodiff {

class Register;
class SparsityContext;
class UnrollContext;

/// Properties that an op guarantees. Combine them with `|`.
enum class Trait : std::uint16_t {
  /// The op has no special properties.
  none = 0,
  /// Each output element depends only on the same element of the inputs, after broadcasting.
  elementwise = 1 << 0,
  /// Output i may use the memory of input i, if both have the same type and shape.
  in_place = 1 << 1,
  /// The kernel accepts inputs with any strides, so a plan passes it transposes and slices without copying them.
  strided = 1 << 2,
  /// The kernel has one output and calls KernelCall::finish, so a plan can fuse elementwise ops after it.
  tiled = 1 << 3,
  /// The kernel handles float16 and bfloat16 itself. Other kernels receive these types converted to float32.
  any_dtype = 1 << 4,
  /// The op has no derivative. Gradients through it are zero, and are not an error.
  not_differentiable = 1 << 5,
  /// The kernel never throws, so it may write an update directly into a parameter.
  infallible = 1 << 6,
  /// The op draws random numbers. Its first input is the random key, and its attribute "stream" distinguishes it from
  /// other random ops.
  random = 1 << 7,
  /// The result is cheaper to store than to recompute, so a loop's gradient stores it for each iteration.
  costly = 1 << 8,
  /// The op has two inputs, and swapping them does not change the result. Patterns match it in either order.
  commutative = 1 << 9,
  /// The op has one input and is linear in it: f(a + b) = f(a) + f(b). A loop that adds up its results may apply it
  /// once, to the sum of its inputs.
  linear = 1 << 10,
  /// The kernel throws for an index that is out of range. It therefore runs even if every result is empty.
  checks_indices = 1 << 11,
  /// Each element of the result is zero or a copy of one element of an input. Which one depends only on the shapes, the
  /// attributes and, with Trait::checks_indices, the indices in the second input.
  moves_elements = 1 << 12,
  /// The kernel has an effect outside the graph, such as printing. Plans never fold the op, merge it with another, or
  /// move it out of a loop.
  has_effect = 1 << 13,
};

/// Combines two sets of traits.
constexpr Trait operator|(Trait a, Trait b) {
  return static_cast<Trait>(static_cast<unsigned>(a) | static_cast<unsigned>(b));
}
/// Adds the traits `b` to `a`.
constexpr Trait& operator|=(Trait& a, Trait b) { return a = a | b; }

/// The number of inputs or outputs that an op allows: `2`, `{2, 3}` or `{1, Arity::kAny}`.
struct Arity {
  /// As the maximum, it means that there is no limit.
  static constexpr std::size_t kAny = std::numeric_limits<std::size_t>::max();
  /// Allows exactly `count`.
  constexpr Arity(std::size_t count) : least(count), most(count) {}
  /// Allows any number from `fewest` to `greatest`, inclusive.
  constexpr Arity(std::size_t fewest, std::size_t greatest) : least(fewest), most(greatest) {}
  /// The minimum number.
  std::size_t least;
  /// The maximum number.
  std::size_t most;
};

/// Declares an attribute of an op, such as `{"cutoff", 0.0}` or `{"kernel", AttributeKind::integers}`.
struct AttributeDef {
  /// Declares an optional attribute whose default is `value`.
  DODIFF_API AttributeDef(std::string attribute_name, Attribute value);
  /// Declares a required attribute of the given kind.
  DODIFF_API AttributeDef(std::string attribute_name, AttributeKind required_kind);
  /// The attribute's name.
  std::string name;
  /// The kind of value that it holds.
  AttributeKind kind;
  /// The default value. It is empty for a required attribute.
  std::optional<Attribute> default_value;
};

/// The types of an op's inputs or outputs.
using TensorTypes = std::vector<TensorType>;

/// The definition of an op. It must have a name, `infer`, and at least one of `decompose`, `view`, `loop` and `kernel`.
struct OpDef {
  /// The unique name by which graph files and add_node() refer to the op.
  std::string name{};
  /// One sentence that says what the op computes.
  std::string summary{};
  /// The name of the matching ONNX op, if there is one.
  std::string onnx_name{};
  /// The name of the matching TensorFlow op, if there is one.
  std::string tensorflow_name{};
  /// More ONNX ops that map to this op, with different attributes.
  std::vector<std::string> other_onnx_names{};
  /// More TensorFlow ops that map to this op, with different attributes.
  std::vector<std::string> other_tensorflow_names{};
  /// The matching SameDiff methods, such as "SDMath.abs".
  std::vector<std::string> samediff_names{};
  /// The number of inputs.
  Arity inputs = 1;
  /// The number of outputs.
  Arity outputs = 1;
  /// The attributes that the op accepts.
  std::vector<AttributeDef> attributes{};
  /// The properties that the op guarantees.
  Trait traits = Trait::none;

  /// The shape rule, which returns the types of the results. It throws Error if the inputs or attributes are certainly
  /// wrong, and may throw NotYetKnown.
  std::function<TensorTypes(const InferContext&)> infer{};
  /// Returns the results' element types when `infer` throws NotYetKnown. The default is the type of the first input.
  std::function<std::vector<DType>(const InferContext&)> dtypes{};
  /// Returns Facts::contents for the result. It is called only if the result is a short integer tensor.
  std::function<std::optional<Dims>(const InferContext&)> contents{};

  /// The gradient rule, which adds the nodes that compute the inputs' gradients. Without it, the decomposition is
  /// differentiated.
  std::function<Gradients(const DiffContext&)> doDiff{};
  /// The batching rule for vmap, which adds nodes that compute the op for a whole batch. If it is missing or returns an
  /// empty list, vmap tries these in order: Trait::elementwise, `decompose`, `map_axis`, and a loop.
  std::function<std::vector<Batched>(const BatchContext&)> batch{};
  /// Returns the attributes that make the op compute the same thing when every input and output is transposed by
  /// `axes`, or nothing if that is impossible. New axis i is old axis `axes[i]`. Plans use this rule to keep one memory
  /// layout throughout a network.
  std::function<std::optional<Attributes>(const InferContext&, const Sizes& axes)> permute{};

  /// Says how the op can be computed in parts, when one axis of one input is split. Plans use it to give each thread a
  /// part of a batch, and vmap uses it to batch the op without a loop. An op with a `loop` needs none.
  std::function<std::optional<AxisMap>(const AxisContext&)> map_axis{};
  /// Returns the number of multiply-adds in one call, for an op that spends its time on products. Plans use it to
  /// divide the work.
  std::function<double(const InferContext&, std::span<const TensorType> outputs)> multiply_adds{};
  /// For an elementwise op with two inputs, the value of the second input that leaves the first unchanged, such as 1
  /// for division. Plans remove the op when it has this operand.
  std::optional<double> neutral_operand{};
  /// Says which elements of the results depend on which elements of the inputs (see sparsity_rule.hpp). An op with no
  /// such rule, and no trait that implies one, counts as dense.
  std::function<void(const SparsityContext&)> sparsity{};
  /// Computes the elements of a small result one at a time, in the instructions of a register program (see unroll.hpp).
  /// Without this rule, or if it returns an empty list, the program calls the op's `loop` or `kernel`.
  std::function<std::vector<Register>(const UnrollContext&)> unroll{};

  /// Adds nodes that compute this op with other ops.
  std::function<Variables(const BuildContext&)> decompose{};
  /// For an op that only rearranges its first input, returns the layout of the result within that input's buffer. It
  /// must return a layout if the input is row-major, and may return nothing otherwise.
  std::function<std::optional<Layout>(const KernelContext&, const Layout& input)> view{};
  /// For an elementwise op with one result, returns the inner loop. Plans fuse it with other loops.
  std::function<Loop(const KernelContext&)> loop{};
  /// Returns the kernel, for any other kind of op. It is not called if every result is empty.
  std::function<Kernel(const KernelContext&)> kernel{};
  /// Returns whether `loop` or `kernel` supports these concrete inputs. If not, the decomposition runs instead.
  std::function<bool(const InferContext&)> accepts{};

  /// Returns whether the op has this trait.
  bool has(Trait trait) const { return (static_cast<unsigned>(traits) & static_cast<unsigned>(trait)) != 0; }
  /// Returns whether gradients flow through the op.
  bool is_differentiable() const { return !has(Trait::not_differentiable) && (doDiff || decompose); }
};

/// Registers a custom op until the program ends. Throws if the definition is incomplete or the name is already used.
DODIFF_API const OpDef& register_op(OpDef op);

/// Returns the op with this name. If there is none, it throws and suggests the closest name.
DODIFF_API const OpDef& op_named(std::string_view name);
/// Returns the op that matches an ONNX op. If there is none, it throws and suggests the closest name.
DODIFF_API const OpDef& op_for_onnx(std::string_view onnx_name);
/// Returns the op that matches a TensorFlow op. If there is none, it throws and suggests the closest name.
DODIFF_API const OpDef& op_for_tensorflow(std::string_view tensorflow_name);
/// Returns whether an op with this name is registered.
DODIFF_API bool has_op(std::string_view name);
/// Returns all built-in and custom ops, sorted by name.
DODIFF_API std::vector<const OpDef*> registered_ops();

/// Checks the input types and attributes for an op without running it, and returns the types of its results.
DODIFF_API TensorTypes infer_op(std::string_view op, const TensorTypes& inputs, const Attributes& attributes = {});

/// What a new node of an op with Trait::random reads.
struct RandomSource {
  /// The node's first input. It changes with each run, and with each iteration of the enclosing loops.
  Variable key;
  /// The node's attribute "stream". No other node with this key has it.
  std::int64_t stream;
};
/// Returns the key and the stream for one random node that you add by name.
DODIFF_API RandomSource next_random_source(const Graph& graph);

/// A shape rule for an op with one result that has the type and shape of the first input.
DODIFF_API TensorTypes same_as_input(const InferContext& op);

/// The argument of a tensor_kernel() function. The function must not keep any of these tensors after it returns.
struct TensorCall : OpContext {
  /// The op's inputs.
  std::vector<Tensor> inputs;
  /// The tensors that the function must fill.
  std::vector<Tensor> outputs;
};

/// Makes an OpDef::kernel from a function of tensors, which runs on one thread. It is the simplest way to write a
/// kernel.
DODIFF_API std::function<Kernel(const KernelContext&)> tensor_kernel(std::function<void(const TensorCall&)> function);

}  // namespace dodiff
