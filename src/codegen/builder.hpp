#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "codegen/program.hpp"

namespace dodiff::codegen {

// The place of an element.
struct Address {
  Value base = kNone;       // none for the frame
  Value index = kNone;      // in elements
  std::int64_t offset = 0;  // in bytes
  bool operator==(const Address&) const = default;
};

// Builds a program. It folds constants, computes equal instructions once, and drops those that nothing needs.
class Builder {
 public:
  explicit Builder(std::int64_t lanes = 1, Type lane_type = Type::f64);

  std::int64_t lanes() const { return program_.lanes; }
  Type lane_type() const { return program_.lane_type; }
  std::size_t size() const { return program_.instructions.size(); }
  Type type(Value value) const { return at(value).type; }
  // The bits of a constant.
  std::optional<std::uint64_t> bits(Value value) const;

  Value constant(Type type, std::uint64_t bits);
  Value integer(std::int64_t number) { return constant(Type::i64, static_cast<std::uint64_t>(number)); }
  Value real(Type type, double number);
  // A zero that stands for a missing term. Adding it to a value leaves that value, even if it is a negative zero.
  Value absent(Type type);

  Value unary(Opcode op, Value a);
  Value binary(Opcode op, Value a, Value b);
  Value select(Value mask, Value a, Value b);
  Value convert(Type to, Value a);
  Value mask_as(Type to, Value mask);
  Value wrap(DType stored, Value a);
  Value function(Function<float> narrow, Function<double> wide, Value a, Value b);
  Value sine(Value a);
  Value cosine(Value a);

  // Adds that many bytes to the frame, and returns their offset.
  std::int64_t reserve(std::size_t bytes, std::size_t alignment = 8);
  Value pointer(const Address& address, DType stored);
  // Two loads from an address that `is_fixed` are one.
  Value load(DType stored, const Address& address, bool is_fixed, Opcode op = Opcode::load);
  void store(DType stored, const Address& address, Value value);
  void call(Host host);
  // `failure` must throw.
  void check(Value mask, Value culprit, Host failure);
  Value position(Value index, std::int64_t size, Host failure);

  // Returns the phis. After the loop, they and the values from before its exit can still be read.
  Values begin_loop(std::span<const Value> initial);
  void exit_unless(Value mask);
  void end_loop(std::span<const Value> next);
  void begin_if(Value mask);
  void begin_else(std::span<const Value> results);
  Values end_if(std::span<const Value> results);

  Program finish();

 private:
  // A loop or one side of a branch.
  struct Scope {
    std::uint32_t number;
    Value first;
  };

  const Instruction& at(Value value) const { return program_.instructions[value]; }
  bool is_absent(Value value) const;
  std::optional<double> number(Value value) const;
  Value append(const Instruction& instruction);
  Value shared(const Instruction& instruction);
  void grow_table();
  Value simplify_integer(Opcode op, Value a, Value b) const;
  Value simplify_real(Opcode op, Value a, Value b);
  Value simplify_bitwise(Opcode op, Value a, Value b) const;
  Instruction access(Opcode op, DType stored, Address address);
  Instruction testing(Opcode op, Value mask);
  Value append_once(Instruction instruction, Host failure);
  void assign(Opcode control, std::span<const Value> values);
  Values add_phis(std::span<const Value> like);
  void open_scope();
  void close_scope();

  Program program_;
  std::vector<Scope> scopes_;
  std::vector<bool> is_open_;            // by scope
  std::vector<std::uint32_t> scope_of_;  // by value
  Values table_;                         // of shared instructions, with open addressing
  std::size_t entries_ = 0;
};

}  // namespace dodiff::codegen
