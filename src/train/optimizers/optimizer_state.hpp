#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "graph/graph_data.hpp"

namespace dodiff::train {

// Finds the state that one kind of optimiser has for some parameters, and makes what is missing.
//
// State is found by its name, so it survives saving: "adam/w/m" belongs to the parameter "w", and "adam/step" is shared
// by all parameters that have state in the scope "adam". Further scopes are "adam_2" and so on. A call counts its steps
// in the scopes whose parameters it updates all of, and in a new scope for the rest. A parameter's count is the sum
// over its scopes, so it stays right when calls train different subsets.
class OptimizerState {
 public:
  enum class Reuse : std::uint8_t {
    any,
    same_parameters,  // only the state of a call on exactly these parameters, so there is one group
  };
  OptimizerState(const std::string& kind, const Variables& parameters, Reuse reuse = Reuse::any);

  // Parameters that have the same history, and so share their count of steps.
  struct Group {
    // Places in the list of parameters.
    std::vector<std::size_t> members{};
    // Inside the open name scopes. The group counts in `scope`, and has counted in `other_scopes` too.
    std::string scope{};
    std::vector<std::string> other_scopes{};
  };
  const std::vector<Group>& groups() const { return groups_; }

  // A parameter's own state. `initial` is called only if that is new.
  Variable own(const Group& group, const Variable& parameter, const std::string& role,
               const std::function<Tensor()>& initial);
  // The state that the group's scope shares.
  Variable shared(const Group& group, const std::string& role, const Tensor& initial);
  // The same in each of its other scopes that has it.
  Variables shared_elsewhere(const Group& group, const std::string& role) const;
  // Call it last. It adds an empty state for each parameter that shares state, if nothing else shows that it does.
  void mark_members();

 private:
  struct Scope {
    std::set<Id> members{};
    std::map<std::string, Variable> shared{};
    bool has_own_state = false;
  };

  void find_state(const std::string& kind);
  void note_state(const std::string& scope_name, std::string_view name, const Variable& state);
  void make_groups(const std::string& kind, Reuse reuse);
  Variable add(const Group& group, const std::string& name, Tensor value) const;

  const Variables& parameters_;
  Graph graph_;
  std::string prefix_;
  std::map<std::string, Scope> scopes_;
  // In the order in which they were made.
  std::vector<std::string> scope_names_;
  std::map<std::pair<Id, std::string>, Variable> own_;
  std::vector<Group> groups_;
};

}  // namespace dodiff::train
