#include "runtime/threads.hpp"

#include <filesystem>
#include <map>

#include "platform/cpu_quota.hpp"
#include "support/catch.hpp"
#include "support/scratch.hpp"
#include "support/system.hpp"

#if defined(_OPENMP) && defined(__linux__)
#include <omp.h>
#include <sched.h>

#include <cstdlib>
#include <future>
#include <optional>
#endif

namespace dodiff::runtime {
namespace {

using platform::cpu_quota;

// The quota on a machine where /proc/self/cgroup holds `groups`, and /sys/fs/cgroup these files. 0 stands for none.
double quota_given(const std::string& groups, const std::map<std::string, std::string>& files) {
  const testing::ScratchFolder root;
  const auto write = [&](const std::string& name, const std::string& text) {
    std::filesystem::create_directories(std::filesystem::path(root.path(name)).parent_path());
    root.write(name, text);
  };
  write("proc/self/cgroup", groups);
  for (const auto& [name, text] : files) write("sys/fs/cgroup/" + name, text + "\n");
  return cpu_quota(root.path()).value_or(0);
}

}  // namespace

TEST_CASE("the CPU quota is the least of the groups that hold the process") {
  if (testing::skips(testing::kIsWindows, "Windows has no cgroups, and allows no colon in a name")) return;
  CHECK(quota_given("0::/\n", {{"cpu.max", "150000 100000"}}) == 1.5);
  CHECK(quota_given("0::/\n", {{"cpu.max", "max 100000"}}) == 0);
  const std::map<std::string, std::string> nested{{"pods/cpu.max", "800000 100000"},
                                                  {"pods/a:b/cpu.max", "100000 50000"},
                                                  {"pods/a:b/job/cpu.max", "max 100000"},
                                                  {"pods/other/cpu.max", "25000 100000"}};
  CHECK(quota_given("0::/pods/a:b/job\n", nested) == 2);
  CHECK(quota_given("0::/pods/other", nested) == 0.25);
  CHECK(quota_given("0::/pods\n", nested) == 8);
  CHECK(quota_given("0::/elsewhere\n", nested) == 0);
}

TEST_CASE("the CPU quota is read from the first version of cgroups too") {
  const std::map<std::string, std::string> files{
      {"cpu/cpu.cfs_quota_us", "400000"},      {"cpu/cpu.cfs_period_us", "100000"},
      {"cpu/job/cpu.cfs_quota_us", "150000"},  {"cpu/job/cpu.cfs_period_us", "50000"},
      {"cpu/job/step/cpu.cfs_quota_us", "-1"}, {"cpu/job/step/cpu.cfs_period_us", "100000"}};
  CHECK(quota_given("5:memory:/\n4:cpu,cpuacct:/job/step\n0::/\n", files) == 3);
  CHECK(quota_given("3:cpuset:/job\n2:cpuacct:/job\n1:cpu:/\n", files) == 4);
  // Docker names the group as the host does, and mounts it at the top.
  CHECK(quota_given("4:cpuacct,cpu:/docker/0123\n", files) == 4);
}

TEST_CASE("files that are missing or make no sense give no CPU quota") {
  CHECK(!cpu_quota(testing::ScratchFolder().path()));
  for (const char* groups : {"", "\n", "0:", "0::", "0::no slash", "0::/\n"}) {
    for (const char* text : {"", "many", "100000", "100000 0", "-5 100000"}) {
      CHECK(quota_given(groups, {{"cpu.max", text}}) == 0);
    }
  }
}

TEST_CASE("the number of threads is checked") {
  CHECK_THROWS_WITH(thread_count(-1), testing::says("not -1"));
  CHECK_THROWS_WITH(thread_count(1000000), testing::says("not 1000000"));
  CHECK(thread_count(1) == 1);
}

#if defined(_OPENMP) && defined(__linux__)
TEST_CASE("the default number of threads follows affinity, unless OMP_NUM_THREADS is set") {
  const char* const before = std::getenv("OMP_NUM_THREADS");
  const auto earlier = before == nullptr ? std::nullopt : std::optional<std::string>(before);
  // OpenMP has read the variable long ago, so it is told the same.
  const auto default_on_one_core = [](const char* variable) {
    setenv("OMP_NUM_THREADS", variable, 1);
    return std::async(std::launch::async,
                      [] {
                        cpu_set_t cores{};
                        CPU_SET(sched_getcpu(), &cores);
                        omp_set_num_threads(5);
                        sched_setaffinity(0, sizeof(cores), &cores);
                        return thread_count(0);
                      })
        .get();
  };
  CHECK(default_on_one_core("5") == 5);
#ifndef KMP_VERSION_MAJOR  // LLVM's runtime reads the affinity only as it starts
  CHECK(default_on_one_core("") == 1);
#endif
  unsetenv("OMP_NUM_THREADS");
  CHECK(thread_count(0) <= std::max(1.0, cpu_quota().value_or(omp_get_max_threads())));
  CHECK(thread_count(7) == 7);
  if (earlier) setenv("OMP_NUM_THREADS", earlier->c_str(), 1);
}
#elif !defined(_OPENMP)
TEST_CASE("without OpenMP there is one thread") {
  CHECK(thread_count(0) == 1);
  CHECK(thread_count(7) == 1);
}
#endif

}  // namespace dodiff::runtime
