#include "compiler/unroll/registers.hpp"

#include <array>
#include <bit>
#include <cmath>
#include <cstring>

#include "base/elements.hpp"
#include "base/message.hpp"
#include "kernels/index/gather.hpp"

namespace dodiff::compiler {
namespace {

using codegen::Opcode;
using codegen::Type;
using codegen::type_for;
using codegen::Value;

// The operations up to `not_equal` are one instruction on reals.
Opcode opcode_of(Operation operation) {
  using enum Opcode;
  constexpr std::array kOpcodes{add,     subtract, multiply, divide, chain,      chain_divide, minimum,  maximum,
                                bit_and, bit_or,   bit_xor,  less,   less_equal, equal,        not_equal};
  return kOpcodes.at(static_cast<std::size_t>(operation));
}

DType common_type(const Register& a, const Register& b) {
  if (a.builder() == nullptr && b.builder() == nullptr)
    fail("an instruction needs an operand that is not a plain number");
  return a.builder() != nullptr ? a.dtype() : b.dtype();
}

[[noreturn]] void refuse_operands(DType dtype) {
  fail("its unroll rule uses an instruction that {} does not have", dtype);
}

}  // namespace

bool TypedBuilder::needs_scalars() {
  has_refused_ = has_refused_ || code_.lanes() > 1;
  return code_.lanes() > 1;
}

Value TypedBuilder::value_of(const Register& element, DType dtype) {
  if (element.builder() != nullptr) {
    if (element.dtype() != dtype) fail("its unroll rule uses {} where {} is needed", element.dtype(), dtype);
    return element.value();
  }
  if (is_floating(dtype)) return code_.real(type_for(dtype), element.number());
  if (dtype == boolean) return code_.integer(element.number() != 0 ? -1 : 0);
  return code_.wrap(dtype, code_.integer(convert<std::int64_t>(element.number())));
}

Register TypedBuilder::apply(Operation operation, const Register& a, const Register& b) {
  const DType dtype = common_type(a, b);
  const Value x = value_of(a, dtype);
  const Value y = value_of(b, dtype);
  const bool compares = operation >= Operation::less && operation <= Operation::not_equal;
  const Value result = dtype == boolean     ? apply_to_bools(operation, x, y)
                       : is_floating(dtype) ? apply_to_reals(operation, x, y)
                                            : apply_to_integers(operation, dtype, x, y);
  return of(result, compares ? boolean : dtype);
}

Value TypedBuilder::apply_to_bools(Operation operation, Value a, Value b) {
  const Type type = code_.type(code_.bits(a) ? b : a);
  a = code_.mask_as(type, a);
  b = code_.mask_as(type, b);
  const auto inverted = [&](Value mask) { return code_.binary(Opcode::bit_xor, mask, code_.constant(type, ~0ULL)); };
  switch (operation) {
    case Operation::smaller:
    case Operation::bit_and: return code_.binary(Opcode::bit_and, a, b);
    case Operation::larger:
    case Operation::bit_or: return code_.binary(Opcode::bit_or, a, b);
    case Operation::not_equal:
    case Operation::bit_xor: return code_.binary(Opcode::bit_xor, a, b);
    case Operation::equal: return inverted(code_.binary(Opcode::bit_xor, a, b));
    case Operation::less: return code_.binary(Opcode::bit_and_not, a, b);
    case Operation::less_equal: return code_.binary(Opcode::bit_or, inverted(a), b);
    default: refuse_operands(boolean);
  }
}

Value TypedBuilder::apply_to_integers(Operation operation, DType dtype, Value a, Value b) {
  const Value zero = code_.integer(0);
  const auto less = [&](Value x, Value y) {
    return code_.binary(dtype == uint64 ? Opcode::below : Opcode::less, x, y);
  };
  const auto negated = [&](Value x) { return code_.wrap(dtype, code_.binary(Opcode::subtract, zero, x)); };
  switch (operation) {
    case Operation::add:
    case Operation::subtract:
    case Operation::multiply: return code_.wrap(dtype, code_.binary(opcode_of(operation), a, b));
    case Operation::divide: {
      has_refused_ = has_refused_ || dtype == uint64;
      const Value is_usable = code_.binary(Opcode::not_equal, b, zero);
      require(of(is_usable, boolean), 0, [](std::int64_t) { fail(ErrorKind::numerical, "integer division by zero"); });
      if (code_.bits(b) == 0) return zero;
      const Value negates = code_.binary(Opcode::equal, b, code_.integer(-1));
      const Value quotient = code_.binary(Opcode::divide, a, code_.select(negates, code_.integer(1), b));
      return code_.select(negates, negated(a), quotient);
    }
    case Operation::smaller: return code_.select(less(a, b), a, b);
    case Operation::larger: return code_.select(less(b, a), a, b);
    case Operation::less: return less(a, b);
    case Operation::less_equal:
      return dtype == uint64 ? code_.binary(Opcode::bit_xor, less(b, a), code_.integer(-1))
                             : code_.binary(Opcode::less_equal, a, b);
    case Operation::bit_and:
    case Operation::bit_or:
    case Operation::bit_xor:
    case Operation::equal:
    case Operation::not_equal: return code_.binary(opcode_of(operation), a, b);
    case Operation::negative: return negated(a);
    case Operation::abs: return code_.select(less(a, zero), negated(a), a);
    case Operation::floor:
    case Operation::ceil:
    case Operation::round: return a;
    default: refuse_operands(dtype);
  }
}

Value TypedBuilder::apply_to_reals(Operation operation, Value a, Value b) {
  const Type type = code_.type(a);
  switch (operation) {
    case Operation::negative: return code_.binary(Opcode::bit_xor, a, code_.real(type, -0.0));
    case Operation::abs:
      return code_.binary(Opcode::bit_and, a, code_.constant(type, type == Type::f32 ? ~0U >> 1U : ~0ULL >> 1U));
    case Operation::sqrt: return code_.unary(Opcode::sqrt, a);
    case Operation::floor: return code_.unary(Opcode::floor, a);
    case Operation::ceil: return code_.unary(Opcode::ceil, a);
    case Operation::round: return code_.unary(Opcode::round, a);
    case Operation::sin: return needs_scalars() ? a : code_.sine(a);
    case Operation::cos: return needs_scalars() ? a : code_.cosine(a);
    default: return code_.binary(opcode_of(operation), a, b);
  }
}

Register TypedBuilder::select(const Register& condition, const Register& a, const Register& b) {
  const DType dtype = common_type(a, b);
  if (dtype == boolean) return (condition & a) | ((condition ^ 1) & b);
  return of(code_.select(value_of(condition, boolean), value_of(a, dtype), value_of(b, dtype)), dtype);
}

// A narrow integer's limits are exact in float64. A NaN passes through them, and then gives 0.
Value TypedBuilder::saturated(const Register& real, DType dtype) {
  if (size_of(dtype) == 8) return code_.convert(Type::i64, real.value());
  const double count = std::ldexp(1, 8 * static_cast<int>(size_of(dtype)));
  const double least = dtype < uint8 ? -count / 2 : 0;
  return code_.convert(Type::i64, smaller(least + count - 1, larger(least, cast(real, float64))).value());
}

Register TypedBuilder::cast(const Register& a, DType dtype) {
  const DType from = a.dtype();
  if (is_half(dtype)) refuse_operands(dtype);
  if (from == dtype) return a;
  if (dtype == boolean) return a != 0;
  if (from != boolean || type_for(dtype) != code_.lane_type()) needs_scalars();
  if (from == boolean) return select(a, of(value_of(1, dtype), dtype), 0);
  if (!is_floating(from) && !is_floating(dtype)) return of(code_.wrap(dtype, a.value()), dtype);
  has_refused_ = has_refused_ || from == uint64 || dtype == uint64;
  return of(is_floating(dtype) ? code_.convert(type_for(dtype), a.value()) : saturated(a, dtype), dtype);
}

Register TypedBuilder::call(codegen::Function<float> narrow, codegen::Function<double> wide, const Register& a,
                            const Register& b) {
  const DType dtype = common_type(a, b);
  if (!is_floating(dtype)) refuse_operands(dtype);
  const Value x = value_of(a, dtype);
  const Value y = value_of(b, dtype);
  return of(needs_scalars() ? x : code_.function(narrow, wide, x, &a == &b ? codegen::kNone : y), dtype);
}

void TypedBuilder::require(const Register& condition, const Register& culprit,
                           std::function<void(std::int64_t)> failure) {
  const Value holds = value_of(condition, boolean);
  if (code_.bits(holds).value_or(0) != 0 || needs_scalars() || has_refused_) return;
  const Value number = culprit.builder() == nullptr ? value_of(culprit, int64) : cast(culprit, int64).value();
  code_.check(holds, number, as_host(std::move(failure)));
}

Value TypedBuilder::position(const Register& index, std::int64_t size) {
  const auto failure = [dtype = index.dtype(), size](std::int64_t culprit) {
    kernels::refuse_index(culprit, dtype, size);
  };
  // An unsigned index never counts from the end.
  if (index.dtype() == uint64) require(index < static_cast<double>(size), index, failure);
  return code_.position(index.value(), size, as_host(failure));
}

codegen::Host TypedBuilder::as_host(std::function<void(std::int64_t)> failure) const {
  return [failure = std::move(failure), node = describe_()](std::byte* frame) {
    try {
      failure(reinterpret_cast<const codegen::Frame*>(frame)->culprit);
      fail("a check has failed");
    } catch (const Error&) {
      rethrow_within(node);
    }
  };
}

Register TypedBuilder::absent(DType dtype) { return of(code_.absent(type_for(dtype)), dtype); }

Register TypedBuilder::constant(const Tensor& tensor, std::int64_t position) {
  const DType dtype = tensor.dtype();
  const std::uint64_t bits = with_number(dtype, [&]<class T>(T element) -> std::uint64_t {
    std::memcpy(&element, static_cast<const T*>(static_cast<const void*>(tensor.bytes())) + position, sizeof(T));
    if constexpr (std::is_floating_point_v<T>) {
      return std::bit_cast<std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>>(element);
    } else {
      return static_cast<std::uint64_t>(dtype == boolean ? -std::int64_t{element != 0}
                                                         : static_cast<std::int64_t>(element));
    }
  });
  return of(code_.constant(type_for(dtype), bits), dtype);
}

Register TypedBuilder::load(DType dtype, const codegen::Address& address, bool is_fixed) {
  const Value loaded = code_.load(dtype, address, is_fixed);
  return of(dtype == boolean ? code_.binary(Opcode::not_equal, loaded, code_.integer(0)) : loaded, dtype);
}

void TypedBuilder::store(const codegen::Address& address, const Register& element) {
  const Value value = settled(element);
  code_.store(element.dtype(), address,
              element.dtype() == boolean ? code_.binary(Opcode::bit_and, value, code_.integer(1)) : value);
}

Value TypedBuilder::settled(const Register& element) {
  return element.dtype() == boolean ? code_.mask_as(Type::i64, element.value()) : element.value();
}

}  // namespace dodiff::compiler
