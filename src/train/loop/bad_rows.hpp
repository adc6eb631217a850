#pragma once

#include <span>
#include <string>
#include <typeinfo>

#include "base/message.hpp"
#include "dodiff/fit.hpp"

namespace dodiff::train {

// A step or a validation that has failed.
struct Failure {
  const Dataset& data;
  // "data" or "validation data".
  std::string_view data_name;
  // The rows that it ran on, and how many of them at a time.
  std::span<const std::int64_t> rows;
  std::int64_t batch;
  // The parameters whose gradients must be finite too.
  Variables parameters;
  // The epoch and the seed that the batch source was given.
  std::int64_t epoch = 0;
  std::uint64_t seed = 0;
};

// Names the first row that makes the task fail, such as `row 7 of the data has NaN in "x"`. It is empty if the data is
// not the cause, as when the run has diverged. Of a BatchSource, only the failure's own rows are searched.
std::string name_bad_row(const Task& task, const Failure& failure, const CompileOptions& options);

// Runs `action`, and adds to its error the row that `blame` names, if there is one.
template <class Action, class Blame>
void blaming(const Action& action, const Blame& blame) {
  try {
    action();
  } catch (const Error& error) {
    // The caller's own errors keep their type, and one that all ranks share has been explained.
    const std::string cause = typeid(error) == typeid(Error) ? blame() : std::string();
    if (cause.empty()) throw;
    throw Error("", error, "; " + cause);
  }
}

}  // namespace dodiff::train
