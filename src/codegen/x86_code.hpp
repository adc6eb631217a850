#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

// A program may hold another version of Xbyak, whose inline functions must not be mixed with ours.
#define Xbyak DodiffXbyak
#define XBYAK_NO_OP_NAMES
#include <xbyak.h>

namespace dodiff::codegen {

// Code that can be moved to any address.
struct X86Code {
  struct alignas(64) Line {
    std::array<std::byte, 64> bytes;
  };

  std::unique_ptr<std::uint8_t[]> bytes;  // NOLINT(modernize-avoid-c-arrays): most of it is never touched
  std::size_t size = 0;
  std::vector<Line> constants{};
  std::size_t cells = 0;
};

}  // namespace dodiff::codegen
