// No target builds this file: it is compiled only for Windows.
#include "platform/interruption.hpp"

#include <array>
#include <atomic>
#include <csignal>
#include <mutex>

namespace dodiff::platform {
namespace {

// The C library raises the first on Ctrl-C, and the last on Ctrl-Break.
constexpr std::array kSignals{SIGINT, SIGTERM, SIGBREAK};

std::atomic<bool> requested = false;
std::mutex guard;
int watchers = 0;
std::array<void (*)(int), kSignals.size()> earlier_handlers;

// It runs on a thread of its own, and the C library forgets it before each call.
void note_signal(int number) {
  const std::scoped_lock lock(guard);
  requested = true;
  if (watchers > 0) std::signal(number, note_signal);
}

}  // namespace

Interruption::Interruption() {
  const std::scoped_lock lock(guard);
  if (watchers++ > 0) return;
  requested = false;
  for (std::size_t i = 0; i < kSignals.size(); ++i) earlier_handlers[i] = std::signal(kSignals[i], note_signal);
}

Interruption::~Interruption() {
  const std::scoped_lock lock(guard);
  if (--watchers > 0) return;
  for (std::size_t i = 0; i < kSignals.size(); ++i) std::signal(kSignals[i], earlier_handlers[i]);
}

bool Interruption::is_requested() { return requested; }

}  // namespace dodiff::platform
