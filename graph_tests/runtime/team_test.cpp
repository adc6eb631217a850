#include "runtime/team.hpp"

#ifdef _OPENMP
#include <omp.h>
#endif

#include <algorithm>
#include <atomic>
#include <cfenv>
#include <chrono>
#include <cstring>
#include <future>
#include <limits>
#include <stdexcept>
#include <thread>
#include <vector>

#include "runtime/crowding.hpp"
#include "runtime/float_mode.hpp"
#include "support/catch.hpp"

// Catch2's assertions are for one thread, so blocks only count what they see.
namespace dodiff::runtime {
namespace {

// A thread whose runs have found the machine crowded keeps to itself for a while, so a test that needs every thread
// of a team starts on a new one.
void on_new_thread(const std::function<void()>& test) { std::async(std::launch::async, test).get(); }

template <class Function>
void for_each_block(Workers& workers, std::int64_t blocks, const Function& function) {
  KernelCall{.workers = &workers}.for_each_block(blocks, function);
}

bool runs_each_block_once(Workers& workers, std::int64_t blocks) {
  std::vector<std::atomic<int>> runs(static_cast<std::size_t>(blocks));
  for_each_block(workers, blocks, [&](std::int64_t block, std::byte*) { ++runs.at(block); });
  return std::ranges::all_of(runs, [](const std::atomic<int>& count) { return count == 1; });
}

// Runs one block on each of `threads` threads, by holding every block until all have begun. False if they never do.
template <class Function>
bool on_every_thread(Workers& workers, int threads, const Function& function) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(30);
  std::atomic<int> begun = 0;
  std::atomic<bool> met = true;
  for_each_block(workers, threads, [&](std::int64_t block, std::byte* scratch) {
    ++begun;
    while (begun < threads && met) {
      if (std::chrono::steady_clock::now() > deadline) met = false;
      std::this_thread::yield();
    }
    function(block, scratch);
  });
  return met;
}

bool keeps_subnormals() {
  const volatile float least = std::numeric_limits<float>::min();
  const volatile float half = least / 2;
  return half * 2 == least;
}

bool rounds_to_nearest() {
  const volatile float one = 1;
  const volatile float tiny = 1e-20F;
  return one + tiny == one && one - tiny == one;
}

}  // namespace

TEST_CASE("every block runs once, in jobs of any size", "[threads]") {
  const int threads = GENERATE(1, 2, 3, 8);
  on_new_thread([&] {
    Team team(threads);
    for (const bool parallel : {true, false, true}) {
      team.run({.parallel = parallel}, [](Workers& workers) {
        // A job is handed out 65535 blocks at a time.
        for (const std::int64_t blocks : {0, 1, 2, 3, 7, 64, 65535, 65536, 140000}) {
          CAPTURE(blocks);
          CHECK(runs_each_block_once(workers, blocks));
        }
      });
    }
  });
}

TEST_CASE("a job sees all that the job before it wrote", "[threads]") {
  constexpr std::int64_t kBlocks = 5;
  constexpr int kJobs = 2000;
  std::vector<int> before(kBlocks);
  std::vector<int> after(kBlocks);
  on_new_thread([&] {
    Team(3).run({.parallel = true}, [&](Workers& workers) {
      for (int job = 0; job < kJobs; ++job) {
        for_each_block(workers, kBlocks,
                       [&](std::int64_t block, std::byte*) { after[block] = before[(block + 1) % kBlocks] + 1; });
        before.swap(after);
      }
    });
  });
  CHECK(before == std::vector(kBlocks, kJobs));
}

TEST_CASE("threads that have gone to sleep wake for a job, and for the end", "[threads]") {
  on_new_thread([&] {
    Team(3).run({.parallel = true}, [](Workers& workers) {
      for (int job = 0; job < 2; ++job) {
        CHECK(on_every_thread(workers, thread_count(3), [](std::int64_t, std::byte*) {}));
        std::this_thread::sleep_for(std::chrono::milliseconds(50));
      }
    });
  });
}

TEST_CASE("each thread has aligned scratch of its own, which may grow between jobs", "[threads]") {
  const int threads = thread_count(3);
  on_new_thread([&] {
    Team team(threads);
    team.reserve_scratch(100);
    team.run({.parallel = true}, [&](Workers& workers) {
      for (const std::size_t bytes : {100, 5000}) {
        team.reserve_scratch(bytes);
        std::vector<std::byte*> scratches(threads);
        REQUIRE(on_every_thread(workers, threads, [&](std::int64_t block, std::byte* scratch) {
          scratches[block] = scratch;
          std::memset(scratch, static_cast<int>(block), bytes);
        }));
        for (int block = 0; block < threads; ++block) {
          CHECK(reinterpret_cast<std::uintptr_t>(scratches[block]) % 64 == 0);
          CHECK(std::count(scratches[block], scratches[block] + bytes, static_cast<std::byte>(block)) ==
                static_cast<std::ptrdiff_t>(bytes));
        }
      }
    });
  });
}

TEST_CASE("the first failing block's exception reaches the caller, and the team goes on", "[threads]") {
  const int threads = thread_count(GENERATE(1, 2, 5));
  on_new_thread([&] {
    Team team(threads);
    const auto failing = [](Workers& workers) {
      for_each_block(workers, 100, [](std::int64_t block, std::byte*) {
        if (block % 30 == 29) throw std::runtime_error("block " + std::to_string(block));
      });
    };
    // This run needs every thread, so it goes first: on a crowded machine, later ones may keep to one.
    team.run({.parallel = true}, [&](Workers& workers) {
      CHECK_THROWS_WITH(failing(workers), "block 29");
      const auto all_but_the_leader = [leader = std::this_thread::get_id()](std::int64_t, std::byte*) {
        if (std::this_thread::get_id() != leader) throw std::domain_error("elsewhere");
      };
      if (threads > 1) CHECK_THROWS_AS(on_every_thread(workers, threads, all_but_the_leader), std::domain_error);
      CHECK(runs_each_block_once(workers, 100));
    });
    CHECK_THROWS_WITH(team.run({.parallel = true}, failing), "block 29");
    CHECK_THROWS_AS(team.run({.parallel = true}, [](Workers&) { throw std::bad_alloc(); }), std::bad_alloc);
    team.run({.parallel = true}, [](Workers& workers) { CHECK(runs_each_block_once(workers, 100)); });
  });
}

#ifdef _OPENMP
TEST_CASE("a team works with fewer threads than it asked for", "[threads]") {
  // Inside the host's own region it has one, unless the host lets regions nest.
  const int levels = GENERATE(1, 2);
  std::atomic<int> wrong = 0;
  on_new_thread([&] {
    const int before = omp_get_max_active_levels();
    omp_set_max_active_levels(levels);
#pragma omp parallel num_threads(2)
    Team(4).run({.parallel = true}, [&](Workers& workers) {
      if (!runs_each_block_once(workers, 50)) ++wrong;
    });
    omp_set_max_active_levels(before);
  });
  CHECK(wrong == 0);

  on_new_thread([] {
    // This lets it grant no more than the machine has cores. The setting ends with the thread.
    omp_set_dynamic(1);
    Team(omp_get_num_procs() + 3).run({.parallel = true}, [](Workers& workers) {
      CHECK(runs_each_block_once(workers, 500));
    });
  });
}

TEST_CASE("one thread, or a run that is not parallel, opens no region", "[threads]") {
  on_new_thread([&] {
    Team(1).run({.parallel = true}, [](Workers&) { CHECK(omp_get_level() == 0); });
    Team(4).run({.parallel = false}, [](Workers&) { CHECK(omp_get_level() == 0); });
    Team(2).run({.parallel = true}, [](Workers&) { CHECK(omp_get_level() == 1); });
  });
}
#endif

TEST_CASE("every thread computes in the run's floating-point mode, and gets its own back", "[threads]") {
  const int threads = thread_count(GENERATE(1, 3));
  const bool flush = GENERATE(true, false);
  on_new_thread([&] {
    const Team::Mode mode{.parallel = true, .flush_subnormals = flush};
    Team team(threads);
    std::atomic<int> right = 0;
    std::fesetround(FE_UPWARD);
    team.run(mode, [&](Workers& workers) {
      on_every_thread(workers, threads, [&](std::int64_t, std::byte*) {
        if (rounds_to_nearest() && keeps_subnormals() != flush) ++right;
      });
    });
    CHECK_THROWS(team.run(mode, [](Workers&) { throw std::bad_alloc(); }));
    const bool rounds_upward = !rounds_to_nearest();
    std::atomic<int> restored = 0;
    run_on_threads(threads, [&](int, int) {
      if (keeps_subnormals()) ++restored;
      std::fesetround(FE_TONEAREST);
    });
    CHECK(right == threads);
    CHECK(rounds_upward);
    CHECK(restored == threads);
  });
}

TEST_CASE("runs keep to one thread for as long as regions cost more than they save") {
  using namespace std::chrono_literals;
  // The share of some seconds that is spent at rest, if every `period`th run of 100 us loses that much more.
  Crowding crowding;
  Crowding::Clock::time_point now;
  const auto resting = [&](int period, Crowding::Clock::duration loss) {
    int rests = 0;
    for (int run = 0; run < 50'000; ++run, now += 100us) {
      if (crowding.is_resting(now)) {
        ++rests;
      } else {
        crowding.note_run(50us, run % period == 0 ? loss : 2us, now);
      }
    }
    return rests / 50'000.0;
  };
  CHECK(resting(1000, 8ms) == 0);
  CHECK(resting(20, 4ms) > 0.95);
  CHECK(resting(1, 200us) > 0.95);
  CHECK(resting(1, 2us) <= 0.1);
  CHECK(resting(1000, 8ms) == 0);
}

TEST_CASE("threads that are started in the midst of a run are left in the host's mode", "[threads]") {
  on_new_thread([] {
    {
      const FloatMode outer_run(true);
      Team(3).run({.parallel = true, .flush_subnormals = true}, [](Workers&) {});
      CHECK(!keeps_subnormals());
    }
    std::atomic<int> flushing = 0;
    run_on_threads(3, [&](int, int) { flushing += keeps_subnormals() ? 0 : 1; });
    CHECK(flushing == 0);
  });
}

}  // namespace dodiff::runtime
