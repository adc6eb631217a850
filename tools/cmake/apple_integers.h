#pragma once

// The preset libcxx includes this before each source, in place of two of glibc's headers. On macOS int64_t is long
// long, while ptrdiff_t is long, so code that takes them for one type compiles on Linux and fails there.
#define _BITS_STDINT_INTN_H
#define _BITS_STDINT_UINTN_H

using int8_t = signed char;
using int16_t = short;
using int32_t = int;
using int64_t = long long;
using uint8_t = unsigned char;
using uint16_t = unsigned short;
using uint32_t = unsigned int;
using uint64_t = unsigned long long;

// The system's Highway was compiled with long.
namespace hwy {
void SetSupportedTargetsForTest(int64_t targets) __asm__("_ZN3hwy26SetSupportedTargetsForTestEl");
}  // namespace hwy
