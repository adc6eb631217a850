#pragma once

#include <cstddef>
#include <cstdint>

#include "codegen/program.hpp"
#include "codegen/x86_code.hpp"

namespace dodiff::codegen {

// Returns 0 on success. If a check fails or a host throws, it returns the index of that host plus 1.
using X86Entry = int (*)(std::byte* frame, const void* constants);
// Returns whether the host has succeeded.
using HostCaller = bool (*)(std::byte* frame, std::size_t host) noexcept;

X86Code emit_x86(const Program& program, std::int64_t vector_bytes, HostCaller call_host);

}  // namespace dodiff::codegen
