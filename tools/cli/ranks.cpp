#include "ranks.hpp"

#ifdef _OPENMP
#include <omp.h>
#endif

#include <algorithm>
#include <array>
#include <cstdlib>
#include <dodiff/error.hpp>
#include <thread>

#include "terminal.hpp"

#ifdef DODIFF_HAS_MPI
#include <dodiff/mpi.hpp>
#endif

namespace dodiff::tools {
namespace {

// The number of processes that a launcher says it has started, or 0. PMIx itself has no such variable.
int announced_processes() {
  const auto number = [](const char* name) {
    const char* text = std::getenv(name);
    return text == nullptr ? 0 : std::max(0, static_cast<int>(std::strtol(text, nullptr, 10)));
  };
  for (const char* name : {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "MV2_COMM_WORLD_SIZE"}) {
    if (number(name) > 0) return number(name);
  }
  // Another launcher may run inside a step of Slurm's.
  const char* job = std::getenv("PMIX_NAMESPACE");
  return job == nullptr || std::string_view(job).starts_with("slurm") ? number("SLURM_STEP_NUM_TASKS") : 0;
}

// Starting MPI takes a while and may print warnings, so a process that is plainly on its own does without.
bool may_have_peers() {
  if (const int announced = announced_processes(); announced > 0) return announced > 1;
  constexpr std::array kContacts{"PMIX_RANK", "PMIX_NAMESPACE", "PMI_RANK",   "PMI_FD",
                                 "PMI_PORT",  "PALS_RANKID",    "ALPS_APP_PE"};
  return std::ranges::any_of(kContacts, [](const char* name) { return std::getenv(name) != nullptr; });
}

}  // namespace

Ranks::Ranks() {
  if (!may_have_peers()) return;
#ifdef DODIFF_HAS_MPI
  int provided = 0;
  if (MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided) != MPI_SUCCESS) throw Error("cannot start MPI");
  communicator_ = std::make_unique<MpiCommunicator>();
  if (communicator_->size() == 1) {
    communicator_.reset();
    MPI_Finalize();
    if (announced_processes() <= 1) return;
    throw Error(fmt::format(
        "the launcher has started {} processes, but MPI does not join them, so each would train alone and write the "
        "same file; use this MPI's own launcher, or srun --mpi=pmix",
        announced_processes()));
  }
  MPI_Comm machine = MPI_COMM_NULL;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine);
  MPI_Comm_size(machine, &neighbours_);
  MPI_Comm_free(&machine);
  allows_threads_ = provided >= MPI_THREAD_FUNNELED;
#ifdef _OPENMP
  if (!allows_threads_) omp_set_num_threads(1);
#endif
#else
  throw Error("this dodiff was built without MPI, so it cannot train under a launcher of several ranks");
#endif
}

Ranks::~Ranks() {
#ifdef DODIFF_HAS_MPI
  if (!communicator_) return;
  // The launcher ends all ranks once one has failed, so none may leave before the first has said why.
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_Finalize();
#endif
}

bool Ranks::all_succeed(const std::function<void()>& action) const {
  if (!communicator_) {
    action();
    return true;
  }
  try {
    communicator_->together(action);
    return true;
  } catch (const Error& error) {
    if (is_first()) print_note("{}", error.what());
    return false;
  }
}

int Ranks::threads(int requested) const {
  if (!allows_threads_) {
    if (requested <= 1) return 1;
    throw Error(fmt::format("this MPI does not grant MPI_THREAD_FUNNELED, so it cannot run --threads {}", requested));
  }
  if (requested > 0 || neighbours_ == 1) return requested;
#ifdef _OPENMP
  return std::clamp(static_cast<int>(std::thread::hardware_concurrency()) / neighbours_, 1, omp_get_max_threads());
#else
  return 1;
#endif
}

void print_error_on_first_rank(const std::string& cause) try {
  Ranks().all_succeed([&] { throw Error(cause); });
} catch (const Error&) {
  print_note("{}", cause);
}

}  // namespace dodiff::tools
