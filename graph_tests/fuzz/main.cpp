// libFuzzer's entry points, for the reader that DODIFF_READER names. tools/dev/fuzz runs this program.
#include <sys/time.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <ctime>
#include <optional>

#include "dodiff/data.hpp"
#include "dodiff/error.hpp"
#include "dodiff/interchange.hpp"
#include "dodiff/op.hpp"
#include "fuzz/allowance.hpp"
#include "fuzz/exercise.hpp"
#include "fuzz/mutators.hpp"
#include "support/scratch.hpp"

extern "C" std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t capacity);

namespace dodiff::fuzz {
namespace {

// `seed` follows from the file's contents, and chooses whatever else a caller would give.
struct Reader {
  std::string_view extension;
  // Returns whether the file is worth changing further.
  bool (*read)(const std::string& path, std::uint64_t seed);
  Mutator mutate = nullptr;
};

// Readers report a lack of memory as an Error too.
template <class Load>
auto loaded(const Load& load) -> std::optional<decltype(load())> {
  const Allowance allowance(std::size_t{256} << 20U);
  try {
    return load();
  } catch (const Error&) {
    return std::nullopt;
  }
}

// Few changes mend a model that is refused, so the corpus takes few of those.
bool read_model(const std::string& path, std::uint64_t seed) {
  const auto graph = loaded([&] { return load(path, {.lift_batch = (seed >> 40U) % 4 == 0}); });
  if (graph) exercise(*graph, seed);
  return graph || (seed >> 48U) % 32 == 0;
}

template <auto Load>
bool read_tensor(const std::string& path, std::uint64_t /*seed*/) {
  loaded([&] { return Load(path).cast(float64); });
  return true;
}

template <auto Load>
bool read_tensors(const std::string& path, std::uint64_t /*seed*/) {
  for (const auto& [name, tensor] : loaded([&] { return Load(path); }).value_or(NamedTensors{})) tensor.cast(float64);
  return true;
}

bool read_table(const std::string& path, std::uint64_t seed) {
  const auto bit = [seed](unsigned place) { return ((seed >> place) & 1U) != 0; };
  constexpr std::string_view kSeparators = ",;\t ";
  CsvDialect dialect;
  if (bit(0) && bit(1)) dialect.separator = kSeparators[(seed >> 16U) % kSeparators.size()];
  if (bit(2) && bit(3)) dialect.decimal = bit(4) ? ',' : '.';
  if (bit(5) && bit(6)) dialect.header = bit(7);
  const std::optional<CsvFile> file = loaded([&] { return CsvFile(path, dialect); });
  if (!file) return true;
  const std::vector<std::string> header = file->header();
  const std::string first = header.empty() ? "1" : header.front();
  for (const CsvSelection& selection :
       std::vector<CsvSelection>{{.dtype = bit(8) ? float16 : float64},
                                 {.labels = {"-1"}, .as_classes = bit(9), .drop_incomplete = bit(10)},
                                 {.labels = {first}, .ignore = {"2"}, .classes = {"a", "1"}, .drop_incomplete = true},
                                 {.labels = {"1", "2"}, .columns = {"-1"}}}) {
    loaded([&] { return file->read(selection); });
  }
  return true;
}

constexpr auto kReaders = std::to_array<Reader>({
    {"json", read_model, mutate_graph_file},
    {"onnx", read_model, mutate_protobuf},
    {"pb", read_model, mutate_protobuf},
    {"safetensors", read_tensors<load_safetensors>, mutate_safetensors},
    {"npz", read_tensors<load_npz>},
    {"npy", read_tensor<load_npy>},
    {"idx", read_tensor<load_idx>},
    {"csv", read_table},
});

const Reader& reader() {
  static const char* const name = std::getenv("DODIFF_READER");
  const auto found = std::ranges::find(kReaders, name == nullptr ? "" : name, &Reader::extension);
  if (found == kReaders.end()) report_finding("DODIFF_READER names no reader");
  return *found;
}

std::string_view view_of(const std::uint8_t* data, std::size_t size) {
  return {reinterpret_cast<const char*>(data), size};
}

// Up to three changes. Returns 0 if none could be made.
std::size_t mutate(std::string_view file, std::string_view donor, std::span<std::uint8_t> into, Dice& dice) {
  if (reader().mutate == nullptr) return 0;
  std::string result;
  std::size_t left = dice.one_in(2) ? 1 : 2 + dice.below(2);
  for (int tries = 0; tries < 6 && left > 0; ++tries) {
    std::string changed = reader().mutate(result.empty() ? file : result, donor, dice);
    if (changed.empty() || changed.size() > into.size()) continue;
    result = std::move(changed);
    --left;
  }
  std::ranges::copy(result, into.begin());
  return result.size();
}

// libFuzzer's own limit is on the clock's time, which a busy machine passes on any input.
void limit_processor_time(int seconds) {
  const itimerval timer{.it_interval = {}, .it_value = {.tv_sec = seconds, .tv_usec = 0}};
  std::signal(SIGPROF, [](int /*signal*/) { std::abort(); });
  setitimer(ITIMER_PROF, &timer, nullptr);
}

}  // namespace

extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  registered_ops();  // so that no input pays for the registry
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const testing::ScratchFolder folder;
  const std::string_view contents = view_of(data, size);
  limit_processor_time(5);
  const std::string path = folder.write("input." + std::string(reader().extension), contents);
  const std::clock_t start = std::clock();
  const bool is_kept = reader().read(path, std::hash<std::string_view>{}(contents));
  limit_processor_time(0);
  // Slow files breed slow files, which would soon take all the time.
  return is_kept && std::clock() - start < CLOCKS_PER_SEC / 10 ? 0 : -1;
}

extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size, std::size_t capacity,
                                               unsigned seed) {
  Dice dice(seed);
  const std::string_view file = view_of(data, size);
  const std::size_t changed = dice.one_in(10) ? 0 : mutate(file, file, {data, capacity}, dice);
  return changed > 0 ? changed : LLVMFuzzerMutate(data, size, capacity);
}

extern "C" std::size_t LLVMFuzzerCustomCrossOver(const std::uint8_t* data, std::size_t size, const std::uint8_t* donor,
                                                 std::size_t donor_size, std::uint8_t* result, std::size_t capacity,
                                                 unsigned seed) {
  Dice dice(seed);
  return mutate(view_of(data, size), view_of(donor, donor_size), {result, capacity}, dice);
}

}  // namespace dodiff::fuzz
