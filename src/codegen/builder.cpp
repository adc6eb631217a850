#include "codegen/builder.hpp"

#include <algorithm>
#include <utility>

#include "base/message.hpp"
#include "base/sizes.hpp"
#include "codegen/arithmetic.hpp"
#include "codegen/prune.hpp"

namespace dodiff::codegen {
namespace {

constexpr std::uint64_t all_bits(Type type) { return type == Type::f32 ? 0xffffffffU : ~std::uint64_t{0}; }

std::size_t hash_of(const Instruction& instruction) {
  constexpr std::uint64_t kOdd = 0x9e3779b97f4a7c15U;
  auto hash = static_cast<std::uint64_t>(instruction.op);
  for (const std::uint64_t word : {std::uint64_t{instruction.a} << 32U | instruction.b, std::uint64_t{instruction.c},
                                   static_cast<std::uint64_t>(instruction.immediate)}) {
    hash = (hash ^ word) * kOdd;
    hash ^= hash >> 32U;
  }
  return static_cast<std::size_t>(hash * kOdd >> 24U);
}

// Whether dividing by the number is exactly multiplying by its reciprocal, in either real type.
bool is_moderate_power_of_two(double number) {
  int exponent = 0;
  return std::abs(std::frexp(number, &exponent)) == 0.5 && std::abs(exponent) < 100;
}

}  // namespace

Builder::Builder(std::int64_t lanes, Type lane_type)
    : program_{.lanes = lanes, .lane_type = lane_type}, table_(64, kNone) {
  open_scope();
}

std::optional<std::uint64_t> Builder::bits(Value value) const {
  if (at(value).op != Opcode::constant) return std::nullopt;
  return static_cast<std::uint64_t>(at(value).immediate);
}

std::optional<double> Builder::number(Value value) const {
  const std::optional<std::uint64_t> known = bits(value);
  if (!known) return std::nullopt;
  return std::bit_cast<double>(converted(Type::f64, type(value), *known));
}

Value Builder::append(const Instruction& instruction) {
  if (size() == kNone) fail("a region has too many instructions");
  program_.instructions.push_back(instruction);
  // A constant has no place in the code, so it is valid everywhere.
  scope_of_.push_back(instruction.op == Opcode::constant ? 0 : scopes_.back().number);
  return static_cast<Value>(size() - 1);
}

Value Builder::shared(const Instruction& instruction) {
  if (2 * entries_ >= table_.size()) grow_table();
  for (std::size_t place = hash_of(instruction);; ++place) {
    Value& entry = table_[place & (table_.size() - 1)];
    if (entry == kNone) ++entries_;
    if (entry != kNone && at(entry) != instruction) continue;
    if (entry == kNone || !is_open_[scope_of_[entry]]) entry = append(instruction);
    return entry;
  }
}

void Builder::grow_table() {
  const Values old = std::exchange(table_, Values(table_.size() * 4, kNone));
  for (const Value value : old) {
    if (value == kNone) continue;
    std::size_t place = hash_of(at(value));
    while (table_[place & (table_.size() - 1)] != kNone) ++place;
    table_[place & (table_.size() - 1)] = value;
  }
}

Value Builder::constant(Type type, std::uint64_t bits) {
  return shared({.op = Opcode::constant, .type = type, .immediate = static_cast<std::int64_t>(bits & all_bits(type))});
}

Value Builder::real(Type type, double number) {
  return constant(type, converted(type, Type::f64, std::bit_cast<std::uint64_t>(number)));
}

// It is the only constant whose stored type is bool.
Value Builder::absent(Type type) { return shared({.op = Opcode::constant, .type = type, .stored = boolean}); }

bool Builder::is_absent(Value value) const { return at(value).op == Opcode::constant && at(value).stored == boolean; }

Value Builder::unary(Opcode op, Value a) {
  if (const auto known = bits(a)) return constant(type(a), compute(op, type(a), *known, 0));
  return shared({.op = op, .type = type(a), .a = a});
}

// Each of these returns a simpler value for the instruction, or kNone. If a commutative one has a constant, that is b.
Value Builder::simplify_integer(Opcode op, Value a, Value b) const {
  const std::optional<std::uint64_t> known = bits(b);
  if (known == 0 && (op == Opcode::add || op == Opcode::subtract)) return a;
  if (known == 1 && (op == Opcode::multiply || op == Opcode::divide)) return a;
  return known == 0 && op == Opcode::multiply ? b : kNone;
}

Value Builder::simplify_real(Opcode op, Value a, Value b) {
  using enum Opcode;
  if (op == chain_divide && number(a) == 0.0) return absent(type(a));
  const std::optional<double> known = number(b);
  if (!known) return kNone;
  const bool is_ordinary = std::isnormal(*known) && std::abs(*known) >= std::numeric_limits<float>::min();
  if (op == chain && *known == 0) return absent(type(a));
  if ((op == chain || op == chain_divide) && is_ordinary) return binary(op == chain ? multiply : divide, a, b);
  if (op == divide && is_moderate_power_of_two(*known)) return binary(multiply, a, real(type(a), 1 / *known));
  if (op == multiply && *known == 1) return a;
  if (*known != 0 || compute(bit_and, type(b), *bits(b), all_bits(type(b)) >> 1U) != 0) return kNone;
  const bool is_neutral = op == add ? std::signbit(*known) || is_absent(b) : op == subtract && !std::signbit(*known);
  return is_neutral ? a : kNone;
}

Value Builder::simplify_bitwise(Opcode op, Value a, Value b) const {
  const std::optional<std::uint64_t> known = bits(b);
  if (known == 0) return op == Opcode::bit_and || op == Opcode::bit_and_not ? b : a;
  if (known == all_bits(type(b)) && (op == Opcode::bit_and || op == Opcode::bit_or))
    return op == Opcode::bit_and ? a : b;
  return kNone;
}

Value Builder::binary(Opcode op, Value a, Value b) {
  const Type result = type(a);
  if (bits(a) && bits(b)) {
    const std::uint64_t known = compute(op, result, *bits(a), *bits(b));
    const bool vanishes = is_absent(a) || is_absent(b) || op == Opcode::chain || op == Opcode::chain_divide;
    return known == 0 && vanishes ? absent(result) : constant(result, known);
  }
  if (is_commutative(op) && (bits(a) || (!bits(b) && b < a))) std::swap(a, b);
  const Value simpler = is_bitwise(op)        ? simplify_bitwise(op, a, b)
                        : result == Type::i64 ? simplify_integer(op, a, b)
                                              : simplify_real(op, a, b);
  return simpler != kNone ? simpler : shared({.op = op, .type = result, .a = a, .b = b});
}

Value Builder::select(Value mask, Value a, Value b) {
  if (const auto known = bits(mask)) return *known != 0 ? a : b;
  if (a == b) return a;
  mask = mask_as(type(a), mask);
  if (bits(b) == 0) return binary(Opcode::bit_and, mask, a);
  if (bits(a) == 0) return binary(Opcode::bit_and_not, mask, b);
  return shared({.op = Opcode::select, .type = type(a), .a = mask, .b = a, .c = b});
}

Value Builder::convert(Type to, Value a) {
  if (type(a) == to) return a;
  if (is_absent(a)) return absent(to);
  if (const auto known = bits(a)) return constant(to, converted(to, type(a), *known));
  return shared({.op = Opcode::convert, .type = to, .a = a});
}

Value Builder::mask_as(Type to, Value mask) {
  if (type(mask) == to) return mask;
  if (const auto known = bits(mask)) return constant(to, *known != 0 ? all_bits(to) : 0);
  if (at(mask).op == Opcode::reinterpret) return mask_as(to, at(mask).a);
  return shared({.op = Opcode::reinterpret, .type = to, .a = to == Type::i64 ? mask : mask_as(Type::i64, mask)});
}

Value Builder::wrap(DType stored, Value a) {
  if (size_of(stored) == 8) return a;
  if (const auto known = bits(a)) return constant(Type::i64, wrapped(stored, *known));
  return shared({.op = Opcode::wrap, .stored = stored, .a = a});
}

Value Builder::function(Function<float> narrow, Function<double> wide, Value a, Value b) {
  const std::intptr_t address =
      type(a) == Type::f32 ? reinterpret_cast<std::intptr_t>(narrow) : reinterpret_cast<std::intptr_t>(wide);
  return shared({.op = Opcode::function, .type = type(a), .a = a, .b = b, .immediate = address});
}

Value Builder::sine(Value a) {
  const Value pair = shared({.op = Opcode::sine_cosine, .type = type(a), .a = a});
  if (pair + 1 == size()) append({.op = Opcode::cosine, .type = type(a)});
  return pair;
}

Value Builder::cosine(Value a) { return sine(a) + 1; }

std::int64_t Builder::reserve(std::size_t bytes, std::size_t alignment) {
  const std::size_t offset = (program_.frame_bytes + alignment - 1) / alignment * alignment;
  program_.frame_bytes = sum_of_bytes({offset, bytes});
  return static_cast<std::int64_t>(offset);
}

Value Builder::pointer(const Address& address, DType stored) {
  Value sum = address.base != kNone ? address.base : shared({.op = Opcode::frame});
  if (address.index != kNone) {
    const Value bytes = binary(Opcode::multiply, address.index, integer(static_cast<std::int64_t>(size_of(stored))));
    sum = binary(Opcode::add, sum, bytes);
  }
  return binary(Opcode::add, sum, integer(address.offset));
}

// An offset that is too large for an instruction is added to the base first.
Instruction Builder::access(Opcode op, DType stored, Address address) {
  constexpr std::int64_t kFarthest = 1 << 30;
  if (address.index != kNone && bits(address.index)) {
    address.offset += static_cast<std::int64_t>(*bits(std::exchange(address.index, kNone)) * size_of(stored));
  }
  if (std::abs(address.offset) > kFarthest) address = {.base = pointer(address, stored)};
  return {.op = op,
          .type = type_for(stored),
          .stored = stored,
          .a = address.base,
          .c = address.index,
          .immediate = address.offset};
}

Value Builder::load(DType stored, const Address& address, bool is_fixed, Opcode op) {
  const Instruction instruction = access(op, stored, address);
  return is_fixed ? shared(instruction) : append(instruction);
}

void Builder::store(DType stored, const Address& address, Value value) {
  Instruction instruction = access(Opcode::store, stored, address);
  instruction.b = value;
  append(instruction);
}

void Builder::call(Host host) {
  append({.op = Opcode::host, .immediate = std::ssize(program_.hosts)});
  program_.hosts.push_back(std::move(host));
}

Instruction Builder::testing(Opcode op, Value mask) {
  while (at(mask).op == Opcode::reinterpret) mask = at(mask).a;
  const Instruction source = at(mask);
  if (source.type == Type::i64 ? is_comparison(source.op)
                               : source.op == Opcode::less || source.op == Opcode::less_equal) {
    return {.op = op, .type = source.type, .test = source.op, .a = source.a, .b = source.b};
  }
  return {.op = op, .test = Opcode::not_equal, .a = mask_as(Type::i64, mask), .b = integer(0)};
}

// A test that has passed need not be repeated. Each test has a different host, so the table cannot match two of them.
// It holds a marker instead, which has no host and comes just before the test.
Value Builder::append_once(Instruction instruction, Host failure) {
  Instruction marker = instruction;
  marker.immediate = static_cast<std::int64_t>(std::exchange(marker.op, Opcode::copy));
  const Value known = shared(marker);
  if (known + 1 < size()) return known + 1;
  instruction.immediate = std::ssize(program_.hosts);
  program_.hosts.push_back(std::move(failure));
  return append(instruction);
}

void Builder::check(Value mask, Value culprit, Host failure) {
  if (bits(mask).value_or(0) != 0) return;
  Instruction instruction = testing(Opcode::check, mask);
  instruction.c = culprit;
  append_once(instruction, std::move(failure));
}

Value Builder::position(Value index, std::int64_t size, Host failure) {
  if (const auto known = bits(index)) {
    const auto number = static_cast<std::int64_t>(*known);
    if (number >= -size && number < size) return integer(number < 0 ? number + size : number);
  }
  return append_once({.op = Opcode::position, .a = index, .b = integer(size)}, std::move(failure));
}

void Builder::open_scope() {
  scopes_.push_back({.number = static_cast<std::uint32_t>(is_open_.size()), .first = static_cast<Value>(size())});
  is_open_.push_back(true);
}

void Builder::close_scope() {
  is_open_[scopes_.back().number] = false;
  scopes_.pop_back();
}

void Builder::assign(Opcode control, std::span<const Value> values) {
  for (const Value value : values) append({.op = Opcode::assign, .type = type(value), .a = value});
  append({.op = control, .immediate = std::ssize(values)});
}

Values Builder::add_phis(std::span<const Value> like) {
  Values phis;
  phis.reserve(like.size());
  for (const Value value : like) phis.push_back(append({.op = Opcode::phi, .type = type(value)}));
  return phis;
}

Values Builder::begin_loop(std::span<const Value> initial) {
  assign(Opcode::begin_loop, initial);
  open_scope();
  return add_phis(initial);
}

void Builder::exit_unless(Value mask) { append(testing(Opcode::exit, mask)); }

void Builder::end_loop(std::span<const Value> next) {
  const Value first = scopes_.back().first;
  Values sources(next.begin(), next.end());
  for (std::size_t i = 0; i < sources.size(); ++i) {
    const bool is_other_phi = sources[i] >= first && sources[i] < first + sources.size() && sources[i] != first + i;
    if (is_other_phi) sources[i] = append({.op = Opcode::copy, .type = type(sources[i]), .a = sources[i]});
  }
  assign(Opcode::end_loop, sources);
  close_scope();
}

void Builder::begin_if(Value mask) {
  append(testing(Opcode::begin_if, mask));
  open_scope();
}

void Builder::begin_else(std::span<const Value> results) {
  assign(Opcode::begin_else, results);
  close_scope();
  open_scope();
}

Values Builder::end_if(std::span<const Value> results) {
  assign(Opcode::end_if, results);
  close_scope();
  return add_phis(results);
}

Program Builder::finish() {
  table_ = {};
  prune(program_);
  return std::move(program_);
}

}  // namespace dodiff::codegen
