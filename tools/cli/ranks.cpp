#include "ranks.hpp"

#ifdef _OPENMP
#include <omp.h>
#endif

#include <algorithm>
#include <cstdlib>
#include <dodiff/error.hpp>
#include <thread>

#include "errors.hpp"

#ifdef DODIFF_HAS_MPI
#include <dodiff/mpi.hpp>
#endif

namespace dodiff::tools {
namespace {

// Open MPI's launcher sets the first of the variables, and MPICH's the second.
int launcher_count(const char* open_mpi, const char* mpich) {
  const char* text = std::getenv(open_mpi);
  if (text == nullptr) text = std::getenv(mpich);
  return text == nullptr ? 1 : std::max(1, static_cast<int>(std::strtol(text, nullptr, 10)));
}

}  // namespace

Ranks::Ranks() {
  if (launcher_count("OMPI_COMM_WORLD_SIZE", "PMI_SIZE") == 1) return;
#ifdef DODIFF_HAS_MPI
  int provided = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided);
  communicator_ = std::make_unique<MpiCommunicator>();
#else
  throw Error("this dodiff was built without MPI, so it cannot train on several ranks");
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
    if (is_first()) print_error(error.what());
    return false;
  }
}

int Ranks::threads() {
#ifdef _OPENMP
  const int neighbours = launcher_count("OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS");
  if (neighbours == 1) return 0;
  return std::clamp(static_cast<int>(std::thread::hardware_concurrency()) / neighbours, 1, omp_get_max_threads());
#else
  return 1;
#endif
}

void print_error_on_first_rank(const std::string& cause) {
#ifdef DODIFF_HAS_MPI
  if (const Ranks ranks; ranks.communicator() != nullptr) {
    ranks.all_succeed([&] { throw Error(cause); });
    return;
  }
#endif
  print_error(cause);
}

}  // namespace dodiff::tools
