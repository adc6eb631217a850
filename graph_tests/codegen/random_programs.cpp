#include "codegen/random_programs.hpp"

#include <array>
#include <cmath>
#include <random>

#include "codegen/builder.hpp"

namespace dodiff::testing {
namespace {

using namespace codegen;
using enum Opcode;

constexpr std::array kIntegerTypes{int8, int16, int32, int64, uint8, uint16, uint32, uint64};

// No two arguments of a call draw numbers, since compilers evaluate them in different orders.
class Generator {
 public:
  Generator(std::uint64_t seed, std::int64_t lanes, Type lane_type)
      : random_(seed), code_(lanes, lane_type), data_(code_.reserve(RandomProgram::kDataBytes, 64)) {
    reach_ = std::array<std::size_t, 3>{4, 20, 80}[below(3)];
    for (const Type type : {Type::f32, Type::f64, Type::i64}) {
      for (int i = 0; i < 4 && is_used(type); ++i) keep(i == 0 ? some_constant(type) : some_load(type));
    }
    add_block(150, 0);
    for (const Type type : {Type::f32, Type::f64, Type::i64}) {
      for (std::size_t i = 0; i < reach_ && is_used(type); ++i) add_store(pick(type));
    }
  }

  RandomProgram finish() { return {.program = code_.finish(), .data = data_}; }

 private:
  std::size_t below(std::size_t count) { return random_() % count; }
  bool has_lanes() const { return code_.lanes() > 1; }
  bool is_used(Type type) const { return !has_lanes() || type == Type::i64 || type == code_.lane_type(); }
  Type some_real() { return has_lanes() ? code_.lane_type() : static_cast<Type>(below(2)); }
  Type some_type() { return below(3) == 0 ? Type::i64 : some_real(); }
  Values& pool(Type type) { return pools_[static_cast<std::size_t>(type)]; }
  void keep(Value value) { pool(code_.type(value)).push_back(value); }
  Value pick(Type type) { return pool(type)[pool(type).size() - 1 - below(std::min(reach_, pool(type).size()))]; }

  Value some_constant(Type type) {
    constexpr std::array kReals{0.0, -0.0, 1.0, 0.25, -3.5, 1e-40, 1e30, HUGE_VAL, 0.1};
    constexpr std::array<std::int64_t, 6> kIntegers{0, 1, -1, 7, -300, std::int64_t{1} << 40};
    return type == Type::i64 ? code_.integer(kIntegers[below(kIntegers.size())])
                             : code_.real(type, kReals[below(kReals.size())]);
  }

  // Each type has its own quarter of the data, and the last quarter is only written.
  std::pair<DType, Address> some_place(Type type) {
    const DType stored = type == Type::f32 ? float32 : type == Type::f64 ? float64 : kIntegerTypes[below(8)];
    Address address{.offset = data_ + (2048 * static_cast<int>(type)) + static_cast<std::int64_t>(8 * below(128))};
    if (below(3) == 0 && !pool(Type::i64).empty())
      address.index = code_.binary(bit_and, pick(Type::i64), code_.integer(15));
    return {stored, below(3) == 0 ? Address{.base = code_.pointer(address, stored)} : address};
  }

  Value some_load(Type type) {
    const auto [stored, address] = some_place(type);
    return code_.load(stored, address, false, has_lanes() && type != Type::i64 && below(4) == 0 ? broadcast : load);
  }

  void add_store(Value value) {
    if (code_.type(value) != Type::i64) value = code_.binary(bit_and, code_.binary(equal, value, value), value);
    const auto [stored, address] = some_place(code_.type(value));
    code_.store(stored, address, value);
  }

  Value some_mask(Type type) {
    const Opcode op = std::array{less, less_equal, equal, not_equal, Opcode::below}[below(type == Type::i64 ? 5 : 4)];
    const Value left = pick(type);
    const Value mask = code_.binary(op, left, below(4) == 0 ? some_constant(type) : pick(type));
    if (below(4) != 0) return mask;
    const Opcode join = std::array{bit_and, bit_or, bit_xor, bit_and_not}[below(4)];
    return code_.binary(join, mask, some_mask(type));
  }

  Value some_integer() {
    const Value a = pick(Type::i64);
    const Value b = below(3) == 0 ? some_constant(Type::i64) : pick(Type::i64);
    switch (below(6)) {
      case 2: return code_.position(code_.wrap(int8, a), 128, {});
      case 0: return code_.wrap(kIntegerTypes[below(8)], a);
      case 1:
        return code_.binary(divide, a,
                            code_.binary(add, code_.binary(bit_and, b, code_.integer(63)), code_.integer(1)));
      default:
        return code_.binary(std::array{add, subtract, multiply, bit_and, bit_or, bit_xor, bit_and_not}[below(7)], a, b);
    }
  }

  Value some_real_result(Type type) {
    constexpr std::array kBinary{add, subtract, multiply, divide, chain, chain_divide, minimum, maximum};
    const Value a = pick(type);
    const Value b = below(5) == 0 ? some_constant(type) : pick(type);
    const auto blend = [](auto x, auto y) noexcept { return std::fmin(x, 2) - std::fmax(y, -1); };
    switch (below(has_lanes() ? 8 : 11)) {
      case 0: return code_.unary(std::array{sqrt, floor, ceil, round}[below(4)], a);
      case 8: return code_.sine(a);
      case 9: return code_.cosine(a);
      case 10:
        return code_.function([](float x, float y) noexcept { return static_cast<float>(decltype(blend){}(x, y)); },
                              [](double x, double y) noexcept { return decltype(blend){}(x, y); }, a, b);
      default: return code_.binary(kBinary[below(kBinary.size())], a, b);
    }
  }

  Values picks_like(const Values& values) {
    Values others;
    for (const Value value : values) others.push_back(pick(code_.type(value)));
    return others;
  }

  Values some_values() {
    Values values(below(reach_ / 2 + 2));
    for (Value& value : values) value = pick(some_type());
    return values;
  }

  void add_loop(int depth) {
    Values initial = some_values();
    initial.push_back(code_.integer(0));
    const Values phis = code_.begin_loop(initial);
    for (const Value phi : phis) keep(phi);
    add_block(below(15), depth + 1);
    code_.exit_unless(code_.binary(less, phis.back(), code_.integer(static_cast<std::int64_t>(below(4)))));
    const auto at_exit = pools_;
    add_block(below(15), depth + 1);
    Values next = picks_like(phis);
    next.back() = code_.binary(add, phis.back(), code_.integer(1));
    code_.end_loop(next);
    pools_ = at_exit;
  }

  void add_branch(int depth) {
    code_.begin_if(some_mask(has_lanes() ? Type::i64 : some_type()));
    const auto before = pools_;
    add_block(below(15), depth + 1);
    const Values results = some_values();
    code_.begin_else(results);
    pools_ = before;
    add_block(below(15), depth + 1);
    const Values phis = code_.end_if(picks_like(results));
    pools_ = before;
    for (const Value phi : phis) keep(phi);
  }

  void add_block(std::size_t length, int depth) {
    for (std::size_t i = 0; i < length; ++i) {
      const Type type = some_type();
      const std::size_t choice = below(40);
      if (choice == 0 && depth < 3) {
        add_loop(depth);
      } else if (choice == 1 && depth < 3) {
        add_branch(depth);
      } else if (choice == 2) {
        code_.call(
            [counter = data_ + 6144](std::byte* frame) { frame[counter] = ~frame[counter] ^ frame[counter - 2048]; });
      } else if (choice < 7) {
        keep(some_load(type));
      } else if (choice < 11) {
        add_store(pick(type));
      } else if (choice < 15) {
        const Value mask = some_mask(has_lanes() ? type : some_type());
        const Value if_true = pick(type);
        keep(code_.select(mask, if_true, pick(type)));
      } else if (choice < 18 && !has_lanes()) {
        keep(code_.convert(type, pick(some_type())));
      } else {
        keep(type == Type::i64 ? some_integer() : some_real_result(type));
      }
    }
  }

  std::mt19937_64 random_;
  Builder code_;
  std::int64_t data_;
  // Operands are chosen among this many of the latest values of their type.
  std::size_t reach_ = 0;
  std::array<Values, 3> pools_;
};

}  // namespace

RandomProgram random_program(std::uint64_t seed, std::int64_t lanes, Type lane_type) {
  return Generator(seed, lanes, lane_type).finish();
}

}  // namespace dodiff::testing
