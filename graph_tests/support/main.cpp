#define CATCH_CONFIG_RUNNER
#include <cstdlib>

#include "support/catch.hpp"

int main(int argc, char** argv) {
  // The compiler verifies its work after each pass, also in the programs that tests start.
  setenv("DODIFF_VERIFY", "1", 1);
  return Catch::Session().run(argc, argv);
}
