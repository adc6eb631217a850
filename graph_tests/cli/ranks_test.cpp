#ifdef DODIFF_MPIEXEC
#include <unistd.h>
#endif

#include <algorithm>
#include <filesystem>

#include "base/message.hpp"
#include "cli/project.hpp"
#include "support/catch.hpp"
#include "support/close.hpp"

namespace dodiff::testing {
namespace {

// The last batch has one row.
const std::string kShortRun = kClassify + "--lr 0.01 --batch 25 --epochs 5 ";

TEST_CASE_METHOD(TableProject, "a process that a launcher has started alone trains without MPI", "[mpi]") {
  save_network(8, false);
  // With this setting Open MPI cannot start.
  for (const std::string settings : {"", "SLURM_NTASKS=4 SLURM_PROCID=0", "SLURM_STEP_NUM_TASKS=1 PMIX_RANK=0"}) {
    succeeds(kShortRun + "-o out.json", message("OMPI_MCA_pml=absent {} {}", settings, kProgram));
  }
}

#ifdef DODIFF_MPIEXEC
struct RanksProject : TableProject {
  // Open MPI does not run as root, so root hands the folder and a copy of the program to an ordinary user.
  RanksProject() {
    std::filesystem::copy_file(program_path("dodiff"), folder.path("dodiff"));
    std::filesystem::permissions(folder.path(), std::filesystem::perms::all);
    save_network(8, false);
  }

  // Open MPI leaks memory, which is no concern of a sanitizer's here.
  static std::string on_ranks(int count, const std::string& wrapper = "") {
    return message(
        "LSAN_OPTIONS=detect_leaks=0 HOME=$PWD OMPI_MCA_rmaps_base_oversubscribe=1 OMPI_MCA_pml=ob1 "
        "OMPI_MCA_btl=self,vader {} '{}' -n {} {} ./dodiff",
        geteuid() == 0 ? "setpriv --reuid=65534 --regid=65534 --clear-groups" : "", DODIFF_MPIEXEC, count, wrapper);
  }
};

TEST_CASE_METHOD(RanksProject, "ranks train as one process does, and fail together", "[mpi]") {
  succeeds(kShortRun + "-o alone.json");
  // A launcher that speaks only PMIx, as srun does, tells no one the number of ranks.
  const std::string only_pmix = "env -u OMPI_COMM_WORLD_SIZE -u OMPI_COMM_WORLD_RANK -u OMPI_COMM_WORLD_LOCAL_SIZE";
  for (const std::string& launcher : {on_ranks(2), on_ranks(3), on_ranks(2, only_pmix)}) {
    const Outcome outcome = succeeds(kShortRun + "-o together.json", launcher);
    CHECK(std::ranges::count(outcome.output, '\n') == 1);
    CHECK(close(weights("together.json"), weights("alone.json"), 1e-5));
  }
  fails(1, kShortRun + "--checkpoint data.csv/saved -o out.json", "rank 0: data.csv/saved: cannot make", on_ranks(3));

  const Outcome misused = run_line(folder, on_ranks(3) + " " + kShortRun + "--fast -o out.json");
  CHECK(misused.code == 2);
  CHECK_THAT(misused.errors, says("--fast"));
  CHECK(misused.errors.find("--help") == misused.errors.rfind("--help"));
}

TEST_CASE_METHOD(RanksProject, "processes that MPI does not join are refused", "[mpi]") {
  fails(1, kShortRun + "-o out.json", "has started 4 processes, but MPI does not join them",
        on_ranks(1, "env -u OMPI_COMM_WORLD_SIZE PMI_SIZE=4"));
  CHECK(!std::filesystem::exists(folder.path("out.json")));
}
#endif

}  // namespace
}  // namespace dodiff::testing
