#pragma once

namespace dodiff::platform {

// While any of these lives, SIGINT and SIGTERM are only noted, as is Ctrl-Break on Windows. The last to go puts back
// the earlier handlers.
class Interruption {
 public:
  Interruption();
  Interruption(const Interruption&) = delete;
  Interruption& operator=(const Interruption&) = delete;
  ~Interruption();

  static bool is_requested();
};

}  // namespace dodiff::platform
