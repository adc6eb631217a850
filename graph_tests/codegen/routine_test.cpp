#include "codegen/routine.hpp"

#include <cstring>
#include <fstream>
#include <random>
#include <stdexcept>

#include "codegen/builder.hpp"
#include "codegen/random_programs.hpp"
#include "runtime/buffer.hpp"
#include "support/catch.hpp"
#include "support/instruction_sets.hpp"

namespace dodiff::testing {
namespace {

using namespace codegen;

// Runs a routine on some bytes at that place in its frame, and returns what they become.
std::string run_on(const Routine& routine, std::int64_t place, std::string data) {
  runtime::Buffer memory;
  memory.reserve(routine.bytes());
  std::memset(memory.data(), 0xa5, routine.bytes());
  std::byte* const frame = routine.frame(memory.data());
  std::memcpy(frame + place, data.data(), data.size());
  routine.run(frame);
  std::memcpy(data.data(), frame + place, data.size());
  return data;
}

template <class T>
std::string bytes_of(const std::vector<T>& numbers) {
  return {reinterpret_cast<const char*>(numbers.data()), numbers.size() * sizeof(T)};
}

template <class T>
std::string random_quarter(std::mt19937_64& random) {
  std::vector<T> numbers(RandomProgram::kDataBytes / 4 / sizeof(T));
  for (T& number : numbers)
    number = random() % 8 == 0 ? T{0} : static_cast<T>(static_cast<double>(random() % 4000) / 37 - 50);
  return bytes_of(numbers);
}

void require_same_bits(std::uint64_t seed, std::int64_t lanes, Type lane_type) {
  const RandomProgram made = random_program(seed, lanes, lane_type);
  std::mt19937_64 random(seed);
  std::string data = random_quarter<float>(random);
  data += random_quarter<double>(random);
  data += random_quarter<std::int16_t>(random);
  data.resize(RandomProgram::kDataBytes);
  const std::unique_ptr<Routine> code = translated(made.program);
  REQUIRE(code);
  const std::string expected = run_on(*interpreted(made.program), made.data, data);
  const bool agrees = run_on(*code, made.data, data) == expected;
  const bool has_written = expected != data;
  INFO("seed " << seed << ", " << lanes << " lanes");
  REQUIRE(agrees);
  REQUIRE(has_written);
}

// Both backends, where the second exists.
std::vector<std::unique_ptr<Routine>> routines_of(const Program& program) {
  std::vector<std::unique_ptr<Routine>> all;
  all.push_back(interpreted(program));
  if (machine_vector_bytes() > 0) all.push_back(translated(program));
  return all;
}

TEST_CASE("machine code gives the interpreter's bits on random programs") {
  for_each_instruction_set([] {
    const std::int64_t vector = machine_vector_bytes();
    if (vector == 0) CHECK_FALSE(translated(random_program(0).program));
    for (std::uint64_t seed = 0; vector > 0 && seed < 400; ++seed) {
      require_same_bits(seed, 1, Type::f64);
      const std::int64_t bytes = vector << (seed % (vector == 64 ? 3 : 2));
      if (seed < 200) require_same_bits(seed, bytes / (seed % 5 < 2 ? 4 : 8), seed % 5 < 2 ? Type::f32 : Type::f64);
    }
  });
}

TEST_CASE("a loop swaps its phis, and a branch joins its results") {
  Builder code;
  const std::int64_t data = code.reserve(16);
  const Value count = code.load(int64, {.offset = data}, false);
  const Values phis = code.begin_loop(std::array{code.integer(0), code.integer(0), code.integer(1), code.integer(0)});
  code.exit_unless(code.binary(Opcode::less, phis[0], count));
  code.begin_if(code.binary(Opcode::equal, code.binary(Opcode::bit_and, phis[1], code.integer(1)), code.integer(0)));
  code.begin_else(std::array{code.binary(Opcode::add, phis[3], phis[1])});
  const Value evens = code.end_if(std::array{phis[3]}).front();
  code.end_loop(std::array{code.binary(Opcode::add, phis[0], code.integer(1)), phis[2],
                           code.binary(Opcode::add, phis[1], phis[2]), evens});
  code.store(int64, {.offset = data}, phis[1]);
  code.store(int64, {.offset = data + 8}, phis[3]);
  // The tenth Fibonacci number, and the sum of the even ones before it.
  for (const auto& routine : routines_of(code.finish()))
    CHECK(run_on(*routine, data, bytes_of<std::int64_t>({10, 0})) == bytes_of<std::int64_t>({55, 44}));
}

TEST_CASE("a failed check and a throwing host both end the program") {
  Builder code;
  const std::int64_t data = code.reserve(8);
  const Value number = code.load(int64, {.offset = data}, false);
  code.check(code.binary(Opcode::below, number, code.integer(5)), number, [](std::byte* frame) {
    throw std::out_of_range(std::to_string(reinterpret_cast<const Frame*>(frame)->culprit));
  });
  code.call([data](std::byte* frame) {
    if (frame[data] == std::byte{3}) throw std::runtime_error("three");
  });
  code.store(int64, {.offset = data}, code.integer(9));
  for (const auto& routine : routines_of(code.finish())) {
    CHECK(run_on(*routine, data, bytes_of<std::int64_t>({4})) == bytes_of<std::int64_t>({9}));
    CHECK_THROWS_WITH(run_on(*routine, data, bytes_of<std::int64_t>({-2})), "-2");
    CHECK_THROWS_WITH(run_on(*routine, data, bytes_of<std::int64_t>({3})), "three");
  }
}

TEST_CASE("an index counts from either end, and is refused past both") {
  Builder code;
  const Address data{.offset = code.reserve(8)};
  code.store(int64, data, code.position(code.load(int64, data, false), 5, [](std::byte* frame) {
    throw std::out_of_range(std::to_string(reinterpret_cast<const Frame*>(frame)->culprit));
  }));
  for (const auto& routine : routines_of(code.finish())) {
    for (std::int64_t index = -5; index < 5; ++index)
      CHECK(run_on(*routine, data.offset, bytes_of<std::int64_t>({index})) ==
            bytes_of<std::int64_t>({(index + 5) % 5}));
    for (const std::int64_t index : {std::int64_t{5}, std::int64_t{-6}, std::numeric_limits<std::int64_t>::min()})
      CHECK_THROWS_WITH(run_on(*routine, data.offset, bytes_of<std::int64_t>({index})), std::to_string(index));
  }
}

TEST_CASE("the sine and the cosine of one argument are one call") {
  const auto calls = [](bool with_sine, bool with_cosine) {
    Builder code;
    const Address place{.offset = code.reserve(8)};
    const Value x = code.load(float64, place, false);
    const Value sine = code.sine(x);
    const Value cosine = code.cosine(x);
    if (with_sine) code.store(float64, place, sine);
    if (with_cosine) code.store(float64, place, cosine);
    return std::ranges::count_if(code.finish().instructions, is_call, &Instruction::op);
  };
  CHECK(calls(true, true) == 1);
  CHECK(calls(false, true) == 1);
  CHECK(calls(true, false) == 1);
  CHECK(calls(false, false) == 0);
}

#ifdef __linux__
TEST_CASE("no page is writable and executable at once") {
  const std::unique_ptr<Routine> routine = make_routine(random_program(1).program);
  std::ifstream maps("/proc/self/maps");
  std::string line;
  REQUIRE(std::getline(maps, line));
  while (std::getline(maps, line)) CHECK(line.find(" rwx") == std::string::npos);
}
#endif

}  // namespace
}  // namespace dodiff::testing
