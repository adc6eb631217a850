#include "train/learners/peers.hpp"

#include <algorithm>
#include <new>

#include "base/message.hpp"
#include "train/text_tensor.hpp"

namespace dodiff {
namespace train {
namespace {

// An error that every rank is already throwing.
class SharedError : public Error {
 public:
  using Error::Error;
};

std::string text_of(const Tensor& tensor) { return {static_cast<const char*>(tensor.bytes()), tensor.byte_count()}; }

}  // namespace

double Peers::roll_call(double number, const Error* failure) const {
  const Tensor answers({2}, std::vector<double>{number, failure != nullptr ? 1.0 : 0.0});
  communicator_->sum(answers);
  const double failures = answers.data<double>()[1];
  if (failures == 0) return answers.data<double>()[0];

  const Tensor failed = Tensor::zeros(float64, {size()});
  failed.data<double>()[rank()] = failure != nullptr ? 1 : 0;
  communicator_->sum(failed);
  const auto first = static_cast<int>(std::ranges::find(failed.values<double>(), 1) - failed.values<double>().begin());
  const std::string cause = text_of(share(text_tensor(failure != nullptr ? failure->what() : ""), first));
  const Tensor kind =
      share(Tensor::scalar(static_cast<std::uint8_t>(failure != nullptr ? failure->kind() : ErrorKind{})), first);
  throw SharedError(failures == size() ? cause : message("rank {}: {}", first, cause),
                    static_cast<ErrorKind>(kind.item<std::uint8_t>()));
}

void Peers::together(const std::function<void()>& action) const {
  if (alone()) {
    action();
    return;
  }
  try {
    action();
  } catch (const SharedError&) {
    throw;
  } catch (const Error& error) {
    roll_call(0, &error);
  } catch (const std::bad_alloc&) {
    const Error failure("out of memory", ErrorKind::out_of_memory);
    roll_call(0, &failure);
  } catch (const std::exception& error) {
    const Error failure(error.what());
    roll_call(0, &failure);
  } catch (...) {
    const Error failure("an exception of an unknown type");
    roll_call(0, &failure);
  }
  roll_call(0, nullptr);
}

double Peers::sum(double number, std::span<const Tensor> tensors) const {
  if (alone()) return number;
  const double total = roll_call(number, nullptr);
  for (const Tensor& tensor : tensors) communicator_->sum(tensor);
  return total;
}

std::vector<std::vector<double>> Peers::gather(const std::vector<double>& own, std::size_t size) const {
  const Tensor all = Tensor::zeros(float64, {this->size(), static_cast<std::int64_t>(size)});
  std::ranges::copy(own, all.data<double>() + (rank() * size));
  sum(0, {&all, 1});
  std::vector<std::vector<double>> lists;
  lists.reserve(this->size());
  for (int other = 0; other < this->size(); ++other) lists.push_back(all.rows(other, other + 1).to_vector<double>());
  return lists;
}

Tensor Peers::share(const Tensor& tensor, int root) const {
  const bool sends = rank() == root;
  // The element type, the rank and the sizes.
  Sizes type(2 + kMaxRank);
  if (sends) {
    type[0] = static_cast<std::int64_t>(tensor.dtype());
    type[1] = tensor.rank();
    std::ranges::copy(tensor.shape(), type.begin() + 2);
  }
  communicator_->broadcast(Tensor::borrow({std::ssize(type)}, type.data()), root);
  Tensor result =
      sends ? tensor : Tensor::empty(static_cast<DType>(type[0]), Sizes(type.begin() + 2, type.begin() + 2 + type[1]));
  communicator_->broadcast(result, root);
  return result;
}

NamedTensors Peers::share(const NamedTensors& tensors, int root) const {
  if (alone()) return tensors;
  const bool sends = rank() == root;
  NamedTensors shared;
  auto next = tensors.begin();
  for (auto left = static_cast<std::size_t>(sum(sends ? static_cast<double>(tensors.size()) : 0)); left > 0; --left) {
    const std::string name = text_of(share(sends ? text_tensor(next->first) : Tensor(), root));
    shared[name] = share(sends ? (next++)->second : Tensor(), root);
  }
  return shared;
}

std::span<const std::int64_t> Peers::part_of(std::span<const std::int64_t> rows, std::int64_t least) const {
  const std::int64_t parts = std::clamp<std::int64_t>(std::ssize(rows) / least, 1, size());
  const auto start = [&](std::int64_t part) { return std::ssize(rows) * std::min(part, parts) / parts; };
  return rows.subspan(start(rank()), start(rank() + 1) - start(rank()));
}

}  // namespace train

void Communicator::together(const std::function<void()>& action) const { train::Peers(this).together(action); }

}  // namespace dodiff
