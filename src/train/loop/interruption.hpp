#pragma once

namespace dodiff::train {

// While any of these lives, SIGINT and SIGTERM are only noted. The last to go puts back the earlier handlers.
class Interruption {
 public:
  Interruption();
  Interruption(const Interruption&) = delete;
  Interruption& operator=(const Interruption&) = delete;
  ~Interruption();

  static bool is_requested();
};

}  // namespace dodiff::train
