#include "ops/support/arguments.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "dodiff/graph.hpp"
#include "dodiff/ops/creation.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/shape.hpp"
#include "ops/support/axes.hpp"
#include "ops/support/size.hpp"
#include "ops/support/sparsity_rules.hpp"
#include "ops/support/unrolling.hpp"

namespace dodiff::ops {

std::size_t place_among(std::string_view what, std::string_view name, std::span<const char* const> names) {
  const auto found = std::ranges::find_if(names, [&](std::string_view other) { return other == name; });
  if (found == names.end())
    fail(R"({} is "{}", but must be one of: {})", what, name, join({names.begin(), names.end()}));
  return static_cast<std::size_t>(found - names.begin());
}

double real(const OpContext& op, std::string_view name) {
  const double value = op.attribute<double>(name);
  if (std::isnan(value)) fail("{} must not be NaN", name);
  return value;
}

double real_within(const OpContext& op, std::string_view name, double least, double most) {
  const double value = real(op, name);
  if (value < least) fail("{} must be at least {}, not {}", name, least, value);
  if (value > most) fail("{} must be at most {}, not {}", name, most, value);
  return value;
}

double not_negative(const OpContext& op, std::string_view name) {
  return real_within(op, name, 0, std::numeric_limits<double>::infinity());
}

std::size_t result_count(const OpContext& op) {
  const auto count = op.attribute<std::int64_t>("count");
  if (count < 1 || count > kMostResults) fail("\"count\" is {}, but must be from 1 to {}", count, kMostResults);
  return static_cast<std::size_t>(count);
}

std::vector<DType> counted_dtypes(const InferContext& op) {
  std::vector<DType> dtypes(result_count(op), op.dtype(0));
  return dtypes;
}

Variable as_int64(const Variable& x) {
  if (!is_integer(x.dtype())) fail("{} must have an integer type", x);
  return cast(x, int64);
}

Variable as_exact_reals(const Variable& x) {
  if (is_floating(x.dtype())) return x;
  if (size_of(x.dtype()) > 4) fail("{} must be floating, or have at most 32 bits", x);
  return cast(x, size_of(x.dtype()) < 4 ? float32 : float64);
}

std::vector<std::string> words_of(std::string_view text) {
  constexpr std::string_view kGaps = ", ";
  std::vector<std::string> words;
  for (std::size_t begin = text.find_first_not_of(kGaps); begin != std::string_view::npos;) {
    const std::size_t end = text.find_first_of(kGaps, begin);
    words.emplace_back(text.substr(begin, end - begin));
    begin = text.find_first_not_of(kGaps, end);
  }
  return words;
}

OptionalInputs::OptionalInputs(const OpContext& op, std::size_t input_count, std::span<const char* const> allowed)
    : given_(words_of(op.attribute<std::string>("given"))), first_(op.op().inputs.least) {
  for (const std::string& name : given_) {
    place_among("an input in \"given\"", name, allowed);
    if (std::ranges::count(given_, name) > 1) fail(R"("given" names "{}" twice)", name);
  }
  if (first_ + given_.size() != input_count) {
    fail("\"given\" names {} inputs, but there are {} after the first {}", given_.size(), input_count - first_, first_);
  }
}

std::optional<std::size_t> OptionalInputs::position(std::string_view name) const {
  const auto found = std::ranges::find(given_, name);
  if (found == given_.end()) return std::nullopt;
  return first_ + static_cast<std::size_t>(found - given_.begin());
}

Variable OptionalInputs::of(const BuildContext& op, std::string_view name) const {
  const std::optional<std::size_t> index = position(name);
  return index ? op.input(*index) : Variable();
}

Variables add_with_optional(std::string_view op, Variables inputs, std::span<const char* const> names,
                            const Variables& optional, Attributes attributes) {
  std::vector<std::string> given;
  for (std::size_t i = 0; i < optional.size(); ++i) {
    if (!optional[i].defined()) continue;
    inputs.push_back(optional[i]);
    given.emplace_back(names[i]);
  }
  attributes.emplace("given", join(given));
  return add_node(inputs.front().graph(), op, inputs, attributes);
}

void expect_shape(std::string_view what, const Variable& x, const Shape& shape) {
  if (provably_different(x.shape(), shape)) fail("{} {} must have the shape {}", what, x, shape);
}

void expect_rank(std::string_view what, const Variable& x, int least, int most) {
  if (x.rank() >= least && x.rank() <= most) return;
  if (least == most) fail("{} {} must have rank {}", what, x, least);
  if (most == kMaxRank) fail("{} {} must have a rank of at least {}", what, x, least);
  fail("{} {} must have a rank from {} to {}", what, x, least, most);
}

void expect_integers(std::string_view what, const Variable& x) {
  if (!is_integer(x.dtype())) fail("{} {} must have an integer type", what, x);
}

void expect_broadcast_to(std::string_view what, const Variable& x, const Variable& target) {
  if (provably_different(broadcast(x.shape(), target.shape()), target.shape())) {
    fail("cannot broadcast {} {} to {}", what, x, target);
  }
}

namespace {

constexpr Choice<ErrorKind, 7> kErrorKind{
    "kind", {"invalid_argument", "out_of_range", "unsupported", "not_yet_known", "numerical", "file", "out_of_memory"}};
static_assert(static_cast<std::size_t>(ErrorKind::out_of_memory) + 1 == kErrorKind.names.size());

}  // namespace

Variable ensured(const Variable& x, const Variable& condition, const std::string& complaint, ErrorKind kind) {
  return apply_op("ensure", {x, condition}, {{"complaint", complaint}, kErrorKind.set(kind)});
}

Variable ensured_probability(const Variable& x) {
  return ensured(x, logical_and(x >= 0, x <= 1), "a probability is not from 0 to 1", ErrorKind::numerical);
}

Variable ensured_up_to(const Variable& x, const Operand& most, const std::string& complaint) {
  const Variable wide = cast(x, int64);
  return ensured(wide, logical_and(wide >= 0, wide <= most), complaint, ErrorKind::out_of_range);
}

Variable along_axis(std::string_view what, const Variable& values, const Variable& x, std::int64_t axis) {
  expect_shape(what, values, {x.shape()[axis]});
  return lying_along(values, normalize_axis(axis, x.rank()), x.rank());
}

void broadcast_leading(Variable& a, int a_axes, Variable& b, int b_axes) {
  const auto leading = [](const Variable& x, int axes) -> Shape {
    const Dims dims = x.shape().dims();
    return Dims(dims.begin(), dims.end() - axes);
  };
  if (provably_equal(leading(a, a_axes), leading(b, b_axes))) return;
  const auto frame = [](const Variable& x, int axes) {
    return full(x.graph(), boolean, integers_of(axis_sizes(x, 0, -axes)), 0);
  };
  const Shape both = broadcast(leading(a, a_axes), leading(b, b_axes));
  const SizeList sizes =
      both.is_static() ? listed_sizes(a.graph(), both) : axis_sizes(logical_or(frame(a, a_axes), frame(b, b_axes)));
  const auto spread = [&](const Variable& x, int axes) {
    if (provably_equal(leading(x, axes), both)) return x;
    return broadcast_to(x, integers_of(sizes | axis_sizes(x, x.rank() - axes)));
  };
  a = spread(a, a_axes);
  b = spread(b, b_axes);
}

void add_check_ops(OpDefs& all) {
  all.push_back({
      .name = "ensure",
      .summary = "The first input, or an error of that `kind` and `complaint` unless all of the second is true.",
      .inputs = 2,
      .attributes = {{"complaint", AttributeKind::text}, kErrorKind.declared(ErrorKind::invalid_argument)},
      .traits = Trait::any_dtype | Trait::checks_indices,
      .infer = [](const InferContext& op) -> TensorTypes {
        require_dtype(op, 1, boolean);
        kErrorKind.of(op);
        return {op.type(0)};
      },
      .doDiff = [](const DiffContext& op) -> Gradients { return {op.gradient()}; },
      .batch = [](const BatchContext& op) -> std::vector<Batched> {
        return {{apply_op("ensure", op.inputs(), op.attributes()), op.batched(0)}};
      },
      .sparsity = sparsity_of_first_input,
      .unroll =
          [](const UnrollContext& op) {
            const Register holds = combined(op.input(1), [](const Register& a, const Register& b) { return a & b; });
            op.builder().require(
                holds, 0, [complaint = op.attribute<std::string>("complaint"), kind = kErrorKind.of(op)](std::int64_t) {
                  fail(kind, "{}", complaint);
                });
            return op.input(0);
          },
      .kernel = [](const KernelContext& op) -> Kernel {
        return {.run = [bytes = byte_count(op.type(0)), count = product(op.sizes(1)),
                        complaint = op.attribute<std::string>("complaint"),
                        kind = kErrorKind.of(op)](const KernelCall& call) {
          if (std::count(call.input<bool>(1), call.input<bool>(1) + count, false) > 0) fail(kind, "{}", complaint);
          if (bytes > 0) std::memcpy(call.outputs[0], call.inputs[0], bytes);
        }};
      },
  });
}

}  // namespace dodiff::ops
