#define CATCH_CONFIG_RUNNER
#include "support/catch.hpp"
#include "support/system.hpp"

int main(int argc, char** argv) {
  // The compiler verifies its work after each pass, also in the programs that tests start.
  dodiff::testing::set_variable("DODIFF_VERIFY", "1");
  dodiff::testing::set_up_tests();
  return Catch::Session().run(argc, argv);
}
