#include "platform/program.hpp"

#include <csignal>
#include <cstdlib>

#include "platform/interruption.hpp"
#include "platform/process.hpp"
#include "support/catch.hpp"
#include "support/system.hpp"

namespace dodiff::platform {
namespace {

using namespace std::chrono_literals;
using namespace std::string_literals;
using Ending = Filtered::Ending;

TEST_CASE("a filter gets its arguments and its input unchanged, and its ending is told") {
  const std::string earlier = std::getenv("PATH");  // NOLINT(concurrency-mt-unsafe): there is one thread
  testing::set_variable("PATH", DODIFF_TEST_PROGRAMS + std::string(testing::kIsWindows ? ";" : ":") + earlier);
  const std::string input = "a\r\nb\n\x1a\0c"s + std::string(200'000, 'x');
  const Filtered echoed = filter_through({"echo_input", "-a=1", "ßя数😀"}, input, 10min);
  CHECK(echoed.ending == Ending::succeeded);
  CHECK((echoed.output == "-a=1\nßя数😀\n" + input));
  CHECK(filter_through({"echo_input", "fail"}, "", 10min).ending == Ending::failed);
  CHECK(filter_through({"echo_input", "hang"}, "", 50ms).ending == Ending::too_slow);
  CHECK(filter_through({"echo_absent"}, "", 10min).ending == Ending::not_found);
  testing::set_variable("PATH", earlier);
}

TEST_CASE("every interruption is noted, and then the earlier handler returns") {
  static volatile std::sig_atomic_t is_handled = 0;
  const auto earlier = std::signal(SIGINT, [](int) { is_handled = 1; });
  {
    const Interruption interruption;
    CHECK(!Interruption::is_requested());
    std::raise(SIGINT);
    std::raise(SIGINT);
    CHECK(Interruption::is_requested());
    CHECK(is_handled == 0);
  }
  std::raise(SIGINT);
  CHECK(is_handled == 1);
  std::signal(SIGINT, earlier);
}

TEST_CASE("peak memory is in bytes") {
  const std::string block(std::size_t{64} << 20U, 'x');
  CHECK(peak_resident_bytes() > std::ssize(block));
  CHECK(peak_resident_bytes() < std::int64_t{64} * std::ssize(block));
}

}  // namespace
}  // namespace dodiff::platform
