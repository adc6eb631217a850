#include "train/checkpoints/provenance.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <set>

#include "base/message.hpp"
#include "formats/file/file.hpp"
#include "graph/graph_data.hpp"
#include "graph/reserved_names.hpp"
#include "train/checkpoints/fingerprint.hpp"
#include "train/checkpoints/first_version.hpp"
#include "train/text_tensor.hpp"

namespace dodiff::train {
namespace {

// What a checkpoint's names start with. Each of these tensors is text.
const std::string kFactsPrefix = "trained_on/";
const std::string kFirstValuesPrefix = "first_values/";
const std::string kTrainedEarlierPrefix = "trained_earlier/";
// This one is a number.
const std::string kProbedLoss = "fit/probed_loss";

// A kind of fact has a key prefix, and an error message for when the fact differs. The message is formatted with the
// rest of the key, the saved value and the current value.
struct FactKind {
  std::string_view key;
  std::string_view complaint;
  // Whether another release may find another value for the same model.
  bool is_spelling = false;
  // Whether it is compared only if both runs have it.
  bool is_optional = false;
};

// A difference in one kind often causes those in later ones.
constexpr auto kFactKinds = std::to_array<FactKind>({
    {"description/", "it was trained with other {0}: {1}, not {2}"},
    {"batch", "it was trained with a batch of {1}, not {2}"},
    {"data/layout", "it was trained on other data: {1}, not {2}"},
    {"data/values", "it was trained on other data: the rows have other values or another order"},
    {"validation/layout", "it was trained with other validation data: {1}, not {2}"},
    {"validation/values", "it was trained with other validation data: the rows have other values or another order"},
    {"ops/", "it is of another model or loss: that had {1} of the op \"{0}\", and this has {2}", true},
    {"constants", "it is of another model or loss: a constant has another value, such as a frozen weight", true},
    {"weights/", "it is of another model: among the frozen weights, the {0} have other values", false, true},
    {"structure", "it is of another model or loss: the ops have other attributes or inputs", true},
    {"trains/", "it trained other parameters: only one of the two runs trains \"{0}\""},
});

std::map<std::string, std::string> texts_behind(const std::string& prefix, const NamedTensors& tensors) {
  std::map<std::string, std::string> texts;
  for (const auto& [name, tensor] : tensors) {
    if (name.starts_with(prefix)) texts[name.substr(prefix.size())] = bytes_of(tensor);
  }
  return texts;
}

std::string value_in(const std::map<std::string, std::string>& facts, const std::string& key) {
  return facts.contains(key) ? facts.at(key) : std::string();
}

std::set<std::string> names_read_by(const Variable& loss) {
  std::set<std::string> names;
  for (const Variable& variable : dependencies({loss})) names.insert(variable.name());
  return names;
}

[[noreturn]] void reject_base(const std::string& name) {
  fail("it is of another model: \"{}\", which is not trained, has other values", name);
}

// A long text is cut to the stretch in which it starts to differ from the other.
std::string shown_beside(const std::string& text, const std::string& other) {
  constexpr std::size_t kLongest = 120;
  if (text.empty()) return "none";
  if (text.size() <= kLongest) return text;
  const auto same = static_cast<std::size_t>(std::ranges::mismatch(text, other).in1 - text.begin());
  const auto character_at = [&](std::size_t at) {
    while (at > 0 && at < text.size() && (static_cast<unsigned char>(text[at]) & 0xc0U) == 0x80U) --at;
    return std::min(at, text.size());
  };
  const std::size_t start = character_at(same - std::min(same, kLongest / 3));
  const std::size_t end = character_at(start + kLongest);
  return (start > 0 ? "..." : "") + text.substr(start, end - start) + (end < text.size() ? "..." : "");
}

}  // namespace

Provenance::Provenance(const Task& task, const Dataset& data, const FitOptions& options, const Learner& learner)
    : task_(task), data_(data), options_(options), learner_(learner), probe_(task, data, options) {
  facts_["release"] = source_digest();
  for (const Tensor& tensor : probe_.rows()) facts_["probed_rows"] += fingerprint(tensor) + " ";
  for (const auto& [key, text] : options.checkpoints.description) facts_["description/" + key] = text;
  if (!std::holds_alternative<LBFGS>(options.optimizer)) {
    facts_["batch"] = std::to_string(std::min(options.batch, data.row_count()));
  }
  describe_data("data", data, probe_.rows());
  if (options.validation.row_count() > 0)
    describe_data("validation", options.validation, options.validation.batch(Sizes{0}));
  const ModelFingerprint model = fingerprint(task);
  for (const auto& [op, count] : model.op_counts) facts_["ops/" + op] = std::to_string(count);
  facts_["constants"] = model.constants;
  for (const auto& [kind, values] : model.weights) facts_["weights/" + kind] = values;
  facts_["structure"] = model.structure;
  for (const auto& [name, value] : learner.model().read()) {
    if (learner.updated().contains(name)) {
      facts_["trains/" + name] = "yes";
    } else if (name != kRandomStateName) {
      first_values_[name] = fingerprint(value);
      if (learner.model().is_trained(name)) {
        trained_earlier_.insert(name);
      } else {
        base_[name] = value;
      }
    }
  }
}

void Provenance::describe_data(const std::string& key, const Dataset& data, const std::vector<Tensor>& first_rows) {
  std::vector<std::string> types;
  types.reserve(first_rows.size());
  for (const Tensor& tensor : first_rows) {
    types.push_back(to_string(TensorType{tensor.dtype(), Sizes(tensor.shape().begin() + 1, tensor.shape().end())}));
  }
  facts_[key + "/layout"] =
      message("{} rows of {}{}", data.row_count(), join(types, " and "), data.is_in_memory() ? "" : " from a source");
  if (data.is_in_memory()) facts_[key + "/values"] = fingerprint(data);
}

void Provenance::add_probe(NamedTensors& state) const { state[kProbedLoss] = Tensor::scalar(probe_.loss()); }

NamedTensors Provenance::checkpoint_of(NamedTensors state) const {
  for (const auto& [key, text] : facts_) state[kFactsPrefix + key] = text_tensor(text);
  for (const auto& [name, text] : first_values_) state[kFirstValuesPrefix + name] = text_tensor(text);
  for (const std::string& name : trained_earlier_) state[kTrainedEarlierPrefix + name] = text_tensor("yes");
  for (const auto& [name, base] : base_) {
    // Nothing writes over a tensor that is held, so one at the same address needs no comparison.
    const auto differs = [&state, &first = base](const std::string& key) {
      return state.contains(key) && state.at(key).bytes() != first.bytes() && !identical(state.at(key), first);
    };
    if (differs(kValuesPrefix + name) || differs(kBestPrefix + name)) continue;
    state.erase(kValuesPrefix + name);
    state.erase(kBestPrefix + name);
  }
  return state;
}

NamedTensors Provenance::admit(NamedTensors checkpoint) {
  require_same_settings(RunState::from_tensors(checkpoint));
  Facts first_values = texts_behind(kFirstValuesPrefix, checkpoint);
  std::string respelling;
  if (checkpoint_version(checkpoint) == 1) {
    for (const std::string& name : upgrade_first_version(checkpoint, task_, data_, options_, learner_)) {
      if (first_values_.contains(name)) first_values[name] = first_values_.at(name);
    }
  } else {
    respelling = compare_facts(texts_behind(kFactsPrefix, checkpoint));
    add_base(checkpoint, first_values);
  }
  learner_.stored().require_fit(checkpoint, kValuesPrefix);
  settle_untrained_values(checkpoint, first_values);
  if (!respelling.empty()) require_same_behavior(checkpoint, respelling);
  learner_.model().note_trained(trained_earlier_);
  return checkpoint;
}

void Provenance::require_same_settings(const RunState& saved) const {
  if (saved.is_full_batch != std::holds_alternative<LBFGS>(options_.optimizer)) {
    fail("it is of another optimiser: only one of the two runs uses L-BFGS");
  }
  if (saved.seed != options_.seed) fail("it was trained with the seed {}, not {}", saved.seed, options_.seed);
  if (saved.rows != data_.row_count()) {
    fail("it was trained on other data: {} rows, not {}", saved.rows, data_.row_count());
  }
  if (!saved.is_full_batch && saved.shuffles != options_.shuffle) {
    fail("it was trained {} shuffling", saved.shuffles ? "with" : "without");
  }
  const std::int64_t begun = std::ssize(saved.history.epochs) + (saved.rows_done > 0 ? 1 : 0);
  if (options_.epochs > 0 && options_.epochs < begun) {
    fail("it has reached epoch {}, which is beyond the total of {} epochs", begun, options_.epochs);
  }
}

// Throws if a fact differs. If the checkpoint is from another release, a difference in how the model is built is not an
// error, and the first such difference is returned as a message.
std::string Provenance::compare_facts(const Facts& saved) const {
  const bool is_same_release = value_in(saved, "release") == facts_.at("release");
  std::string respelling;
  for (const FactKind& kind : kFactKinds) {
    for (const Facts* side : {&saved, &facts_}) {
      for (const auto& [key, text] : *side) {
        if (!key.starts_with(kind.key)) continue;
        const std::string then = value_in(saved, key);
        const std::string now = value_in(facts_, key);
        if (then == now || (kind.is_optional && (then.empty() || now.empty()))) continue;
        const std::string complaint =
            message(kind.complaint, key.substr(kind.key.size()), shown_beside(then, now), shown_beside(now, then));
        if (!kind.is_spelling || is_same_release) fail("{}", complaint);
        if (respelling.empty()) respelling = complaint;
      }
    }
  }
  return respelling;
}

void Provenance::require_same_behavior(const NamedTensors& checkpoint, const std::string& difference) const {
  const Facts saved = texts_behind(kFactsPrefix, checkpoint);
  const auto probed = checkpoint.find(kProbedLoss);
  if (probed == checkpoint.end()) {
    const std::string counts = kFactsPrefix + "ops/";
    const OpCounts now = texts_behind(counts, checkpoint_of({}));
    if (!is_known_respelling(checkpoint_version(checkpoint), texts_behind(counts, checkpoint), now))
      fail("{}", difference);
  }
  NamedTensors values = learner_.model().read();
  for (auto& [name, value] : values) value = checkpoint.at(kValuesPrefix + name);
  learner_.model().write(values);
  // A batch source may give other rows each time.
  if (probed == checkpoint.end() || !std::isfinite(probed->second.item<double>()) ||
      value_in(saved, "probed_rows") != value_in(facts_, "probed_rows")) {
    require_noted_losses(RunState::from_tensors(checkpoint), probe_, task_, data_, options_);
  } else if (const double loss = probe_.loss(); !probe_.agree(loss, probed->second.item<double>())) {
    fail("{}; its weights had a loss of {} on the first rows, and now have {}", difference,
         probed->second.item<float>(), static_cast<float>(loss));
  }
}

// Fills in the values that the checkpoint has left out, if the model has the same ones or the loss does not read them.
void Provenance::add_base(NamedTensors& checkpoint, Facts& saved) const {
  const std::set<std::string> read = names_read_by(task_.loss);
  const NamedTensors present = learner_.model().read();
  const bool has_best = !RunState::from_tensors(checkpoint).best_values.empty();
  for (auto& [name, first] : saved) {
    if (checkpoint.contains(kValuesPrefix + name)) continue;
    if (!first_values_.contains(name)) fail("it is of another model or optimiser: it has \"{}\"", name);
    if (first != first_values_.at(name) && read.contains(name)) reject_base(name);
    first = first_values_.at(name);
    checkpoint[kValuesPrefix + name] = present.at(name);
    if (has_best) checkpoint[kBestPrefix + name] = present.at(name);
  }
}

// Decides where each value that no step updates comes from. The checkpoint's value is used if the model holds one that
// the run had at some time, or if the model lacks the earlier training that produced it. Any other value in the model
// is an error if the loss reads it. Otherwise it is kept, as a new learning rate is.
void Provenance::settle_untrained_values(NamedTensors& checkpoint, const Facts& saved) {
  const std::set<std::string> read = names_read_by(task_.loss);
  const NamedTensors present = learner_.model().read();
  for (auto& [name, first] : first_values_) {
    const auto is_saved_as = [&](const std::string& prefix) {
      return checkpoint.contains(prefix + name) && identical(checkpoint.at(prefix + name), present.at(name));
    };
    const auto earlier = saved.find(name);
    const bool was_trained = checkpoint.contains(kTrainedEarlierPrefix + name);
    if ((earlier != saved.end() && earlier->second == first) || is_saved_as(kValuesPrefix) ||
        is_saved_as(kBestPrefix) || (was_trained && !trained_earlier_.contains(name))) {
      if (was_trained) trained_earlier_.insert(name);
      if (was_trained || (earlier != saved.end() && earlier->second != first)) base_.erase(name);
      if (earlier != saved.end()) first = earlier->second;
      continue;
    }
    if (read.contains(name)) reject_base(name);
    checkpoint[kValuesPrefix + name] = present.at(name);
    if (checkpoint.contains(kBestPrefix + name)) checkpoint[kBestPrefix + name] = present.at(name);
  }
}

}  // namespace dodiff::train
