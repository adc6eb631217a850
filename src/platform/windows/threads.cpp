// No target builds this file: it is compiled only for Windows.
#include "platform/threads.hpp"

#include <vector>

#include "platform/windows/calls.hpp"

namespace dodiff::platform {

int count_startable_threads(int count) {
  std::vector<HANDLE> threads;
  threads.reserve(static_cast<std::size_t>(count));
  const auto do_nothing = [](void*) -> DWORD { return 0; };
  while (std::ssize(threads) < count) {
    const HANDLE thread = CreateThread(nullptr, 0, do_nothing, nullptr, CREATE_SUSPENDED, nullptr);
    if (thread == nullptr) break;
    threads.push_back(thread);
  }
  for (const HANDLE thread : threads) {
    ResumeThread(thread);
    WaitForSingleObject(thread, INFINITE);
    CloseHandle(thread);
  }
  return static_cast<int>(threads.size());
}

bool has_lost_threads() { return false; }

}  // namespace dodiff::platform
