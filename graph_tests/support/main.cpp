#define CATCH_CONFIG_RUNNER
#include <chrono>
#include <thread>

#include "support/catch.hpp"
#include "support/system.hpp"

int main(int argc, char** argv) {
  // The compiler verifies its work after each pass, also in the programs that tests start.
  dodiff::testing::set_variable("DODIFF_VERIFY", "1");
  dodiff::testing::set_up_tests();
  const int status = Catch::Session().run(argc, argv);
  // MinGW's OpenMP DLL hangs if the process exits while the pool of a finished thread is still ending.
  if (dodiff::testing::kIsWindows) std::this_thread::sleep_for(std::chrono::milliseconds(500));
  return status;
}
