#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "dodiff/op_context.hpp"

namespace dodiff {

/// Promises about an op, which may be joined with |.
enum class Trait : std::uint16_t {
  none = 0,
  /// Each element of each result depends only on the same element of the inputs, which are broadcast.
  elementwise = 1 << 0,
  /// Output i may be written over input i, where both have the same type and shape.
  in_place = 1 << 1,
  /// The kernel reads inputs of any strides, so a plan gives it transposes and slices without copying them.
  strided = 1 << 2,
  /// The kernel has one output and calls KernelCall::finish, so a plan can fuse elementwise ops after it.
  tiled = 1 << 3,
  /// The kernel takes float16 and bfloat16 as they are. Other kernels are given float32.
  any_dtype = 1 << 4,
  /// The op has no derivative to give: gradients through it are zero, rather than an error.
  not_differentiable = 1 << 5,
  /// The kernel never throws, so it may write an update straight into its parameter.
  infallible = 1 << 6,
  /// The op draws random numbers: its first input is a key, and its attribute "stream" tells it from others.
  random = 1 << 7,
  /// Dearer to compute again than to store: a loop's gradient keeps the result of each iteration.
  costly = 1 << 8,
  /// The op has two inputs, and swapping them does not change the result. Patterns match it in either order.
  commutative = 1 << 9,
  /// The op has one input and is linear in it: f(a + b) = f(a) + f(b). A loop that adds up its results may apply it
  /// once, to the sum of its inputs.
  linear = 1 << 10,
  /// The kernel throws for an index that is out of range. It therefore runs even if every result is empty.
  checks_indices = 1 << 11,
};

constexpr Trait operator|(Trait a, Trait b) {
  return static_cast<Trait>(static_cast<unsigned>(a) | static_cast<unsigned>(b));
}
constexpr Trait& operator|=(Trait& a, Trait b) { return a = a | b; }

/// How many inputs or outputs an op has: `2`, `{2, 3}` or `{1, Arity::kAny}`.
struct Arity {
  static constexpr std::size_t kAny = std::numeric_limits<std::size_t>::max();
  constexpr Arity(std::size_t count) : least(count), most(count) {}
  constexpr Arity(std::size_t fewest, std::size_t greatest) : least(fewest), most(greatest) {}
  std::size_t least;
  std::size_t most;
};

/// An attribute that an op takes: `{"cutoff", 0.0}` has a default, `{"kernel", AttributeKind::integers}` none.
struct AttributeDef {
  AttributeDef(std::string attribute_name, Attribute value);
  AttributeDef(std::string attribute_name, AttributeKind required_kind);
  std::string name;
  AttributeKind kind;
  std::optional<Attribute> default_value;
};

using TensorTypes = std::vector<TensorType>;

/// Everything about one op. It needs a name, `infer`, and one of `decompose`, `view`, `loop` and `kernel`.
struct OpDef {
  std::string name{};
  /// One sentence of meaning.
  std::string summary{};
  std::string onnx_name{};
  std::string tensorflow_name{};
  /// For an op whose attributes choose among several of that format's ops, the names of the rest.
  std::vector<std::string> other_onnx_names{};
  std::vector<std::string> other_tensorflow_names{};
  /// Such as "SDMath.abs".
  std::vector<std::string> samediff_names{};
  Arity inputs = 1;
  Arity outputs = 1;
  std::vector<AttributeDef> attributes{};
  Trait traits = Trait::none;

  /// The results' types. It throws Error for what is provably wrong, and may throw NotYetKnown.
  std::function<TensorTypes(const InferContext&)> infer{};
  /// The results' element types after NotYetKnown. By default they are the first input's.
  std::function<std::vector<DType>(const InferContext&)> dtypes{};
  /// Facts::contents of the result. Asked only for a short integer tensor.
  std::function<std::optional<Dims>(const InferContext&)> contents{};

  /// Adds the nodes of the inputs' gradients. By default the decomposition is differentiated.
  std::function<Gradients(const DiffContext&)> doDiff{};
  /// Adds nodes that do the op for a whole batch. Without a rule, or if it returns nothing, vmap uses the
  /// elementwise trait, else the decomposition, else `map_axis`, else a loop.
  std::function<std::vector<Batched>(const BatchContext&)> batch{};
  /// The attributes with which the op does the same job when every input and output is transposed by `axes`
  /// (new axis i is old axis axes[i]), if there are any. Plans use it to keep one layout through a network.
  std::function<std::optional<Attributes>(const InferContext&, const Sizes& axes)> permute{};

  /// Says how the op can be computed in parts, when one axis of one input is split. Plans use it to give each thread a
  /// part of a batch, and vmap uses it to batch the op without a loop. An op with a `loop` needs none.
  std::function<std::optional<AxisMap>(const AxisContext&)> map_axis{};
  /// The multiply-adds of one call, for an op whose time goes into products. Plans divide work by it.
  std::function<double(const InferContext&, std::span<const TensorType> outputs)> multiply_adds{};
  /// For an elementwise op with two inputs: a second input that leaves every first input unchanged, such as 1 for
  /// division. Plans remove the op in that case.
  std::optional<double> neutral_operand{};

  /// The same op in terms of others.
  std::function<Variables(const BuildContext&)> decompose{};
  /// For an op that only rearranges its first input: the result's layout in that input's buffer. It may give
  /// none, unless the input is row-major.
  std::function<std::optional<Layout>(const KernelContext&, const Layout& input)> view{};
  /// For an elementwise op with one result: its inner loop, which plans fuse with others.
  std::function<Loop(const KernelContext&)> loop{};
  /// Any other kernel. It is not asked for when every result is empty.
  std::function<Kernel(const KernelContext&)> kernel{};
  /// Whether `loop` or `kernel` serves these concrete inputs. The decomposition runs where it does not.
  std::function<bool(const InferContext&)> accepts{};

  bool has(Trait trait) const { return (static_cast<unsigned>(traits) & static_cast<unsigned>(trait)) != 0; }
  /// Whether gradients flow through it.
  bool is_differentiable() const { return !has(Trait::not_differentiable) && (doDiff || decompose); }
};

/// Adds a user's op for the rest of the program. Throws if the record is incomplete or its name is taken.
const OpDef& register_op(OpDef op);

/// Each look-up throws, with the nearest name, if there is no such op.
const OpDef& op_named(std::string_view name);
const OpDef& op_for_onnx(std::string_view onnx_name);
const OpDef& op_for_tensorflow(std::string_view tensorflow_name);
/// Whether op_named would find it.
bool has_op(std::string_view name);
/// Every op, by name.
std::vector<const OpDef*> registered_ops();

/// Validates a use of an op without running it, and returns its results' types.
TensorTypes infer_op(std::string_view op, const TensorTypes& inputs, const Attributes& attributes = {});

/// A shape rule: one result, of the first input's type and shape.
TensorTypes same_as_input(const InferContext& op);

/// What a tensor_kernel is given. It fills `outputs`, and keeps no tensor after it returns.
struct TensorCall : OpContext {
  std::vector<Tensor> inputs;
  std::vector<Tensor> outputs;
};

/// The simplest way to write OpDef::kernel: a function of tensors, called on one thread.
std::function<Kernel(const KernelContext&)> tensor_kernel(std::function<void(const TensorCall&)> function);

}  // namespace dodiff
