#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "compiler/unroll/registers.hpp"

namespace dodiff::compiler {

// The type in which a program loads and stores a pointer.
inline constexpr DType kPointer = sizeof(void*) == 8 ? uint64 : uint32;

// Thrown for a subgraph that cannot be a register program.
struct CannotUnroll {};

// A tensor inside a program: its elements in registers, its place in memory, or both.
struct Array {
  struct Memory {
    codegen::Address start;
    Sizes strides;
    bool operator==(const Memory&) const = default;
  };
  enum class Right : std::uint8_t {
    fixed,     // the memory never changes
    borrowed,  // its owner may change it once the present node is done
    owned,     // nothing else refers to it
  };

  DType dtype = float32;
  Sizes sizes{};
  Registers elements{};
  std::optional<Memory> memory{};
  Right right = Right::fixed;
  // If it is a constant. It then gets elements or memory only when they are needed.
  Tensor constant{};

  std::int64_t count() const;
  // Whether its elements may be loaded into registers.
  bool is_small() const;
  bool is_dense() const;
  // The address of the element at that distance from the start.
  codegen::Address address(std::int64_t position) const;
};

// Moves arrays between registers and memory, and passes them to C++.
class ArrayBuilder {
 public:
  // Gets a pointer to each operand.
  using Callee = std::function<void(void* const* operands)>;

  ArrayBuilder(codegen::Builder& code, TypedBuilder& typed) : code_(code), typed_(typed) {}

  // A row-major array at that address, or in a new part of the frame.
  static Array at(DType dtype, Sizes sizes, const codegen::Address& start);
  Array fresh(DType dtype, Sizes sizes);
  // Memory for the present node alone, aligned to 64 bytes. Each `part` is distinct from the others.
  codegen::Address scratch(std::size_t part, std::size_t bytes);

  const Registers& elements(Array& array);
  // Gives the array memory, with any strides or row-major.
  void place(Array& array);
  void place_densely(Array& array);
  // Writes the source to the target's memory, which is row-major, unless it is there already.
  void copy(Array& source, const Array& target);
  // The array in row-major memory that may be changed: its own if it has such, or else `room()`.
  Array own(Array& array, const std::function<Array()>& room);

  void call(std::span<const codegen::Value> operands, Callee callee);
  codegen::Value pointer(const Array& array) { return code_.pointer(array.memory->start, array.dtype); }

  // The constants whose addresses the program holds.
  std::vector<Tensor> take_constants() { return std::move(constants_); }

 private:
  struct Room {
    std::int64_t offset = 0;
    std::size_t bytes = 0;
  };
  std::int64_t enlarged(Room& room, std::size_t bytes);

  codegen::Builder& code_;
  TypedBuilder& typed_;
  std::vector<Room> scratch_;
  Room pointers_;
  std::vector<Tensor> constants_;
};

}  // namespace dodiff::compiler
