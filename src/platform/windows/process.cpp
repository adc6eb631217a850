// No target builds this file: it is compiled only for Windows.
#include "platform/process.hpp"

#include "platform/windows/calls.hpp"
// It needs windows.h.
#include <psapi.h>

namespace dodiff::platform {

std::int64_t process_id() { return GetCurrentProcessId(); }

std::int64_t peak_resident_bytes() {
  PROCESS_MEMORY_COUNTERS counters{};
  GetProcessMemoryInfo(GetCurrentProcess(), &counters, sizeof(counters));
  return static_cast<std::int64_t>(counters.PeakWorkingSetSize);
}

}  // namespace dodiff::platform
