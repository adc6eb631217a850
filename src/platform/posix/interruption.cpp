#include "platform/interruption.hpp"

#include <atomic>
#include <csignal>
#include <mutex>

namespace dodiff::platform {
namespace {

std::atomic<bool> requested = false;
std::mutex guard;
int watchers = 0;
struct sigaction earlier_interrupt;
struct sigaction earlier_terminate;

}  // namespace

Interruption::Interruption() {
  const std::scoped_lock lock(guard);
  if (watchers++ > 0) return;
  requested = false;
  struct sigaction action{};
  action.sa_handler = [](int) { requested = true; };
  action.sa_flags = SA_RESTART;
  sigaction(SIGINT, &action, &earlier_interrupt);
  sigaction(SIGTERM, &action, &earlier_terminate);
}

Interruption::~Interruption() {
  const std::scoped_lock lock(guard);
  if (--watchers > 0) return;
  sigaction(SIGINT, &earlier_interrupt, nullptr);
  sigaction(SIGTERM, &earlier_terminate, nullptr);
}

bool Interruption::is_requested() { return requested; }

}  // namespace dodiff::platform
