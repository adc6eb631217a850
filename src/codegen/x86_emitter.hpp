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

#include "codegen/program.hpp"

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

// Returns 0, or one more than the host of a check that has failed. It also returns if a host has failed.
using X86Entry = int (*)(std::byte* frame, const void* constants);
// Returns whether the host has succeeded.
using HostCaller = bool (*)(std::byte* frame, std::size_t host) noexcept;

X86Code emit_x86(const Program& program, std::int64_t vector_bytes, HostCaller call_host);

}  // namespace dodiff::codegen
