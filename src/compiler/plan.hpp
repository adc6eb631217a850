#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "dodiff/op.hpp"
#include "dodiff/profile.hpp"

namespace dodiff::compiler {

// A function on concrete shapes, as a flat list of kernels whose operands have their places. It is immutable: all that
// a run writes, but for its outputs, lies in the call's workspace.
struct Plan {
  enum class Region : std::uint8_t { arena, input, output, constant };
  struct Address {
    Region region;
    std::uint32_t index;  // of the input, output or constant
    std::int64_t offset;  // in bytes
  };
  struct Step {
    Kernel kernel;
    std::vector<Address> operands;  // the inputs and then the outputs
    std::size_t inputs;
    std::size_t workspace_offset;
  };
  // What people are told about a step.
  struct Label {
    std::string op;
    std::string name;
    TensorTypes inputs{};
    TensorTypes outputs{};
    std::vector<std::shared_ptr<const Plan>> bodies{};
    bool is_sharded = false;
  };

  // Runs the steps [begin, end).
  void run(const KernelCall& call, std::size_t begin, std::size_t end) const;

  // The event of a step, without its times.
  ProfileEvent event(std::size_t step) const;
  // A step a line, with the plans of its subgraphs indented below it.
  std::string describe(const std::string& indent = "") const;
  // Roughly what keeping it costs.
  std::size_t own_bytes() const;

  std::vector<Step> steps;
  std::vector<Label> labels;
  TensorTypes outputs;
  std::vector<Tensor> constants;
  std::vector<void*> constant_data;

  // The workspace starts with room for one step's pointers.
  std::size_t workspace_bytes = 0;
  std::size_t scratch_bytes = 0;
  bool parallel = false;
  double flops = 0;

  // For each output, whether it may be written over the input that it updates. Those are written from `commit_step`
  // on, and no step from there on fails.
  std::vector<bool> in_place;
  std::size_t commit_step = 0;
};

// Throws unless the plan's outputs have these types.
void require_outputs(const Plan& plan, const TensorTypes& types);

// The plan as the kernel of a subgraph.
Kernel as_kernel(std::shared_ptr<const Plan> plan);

}  // namespace dodiff::compiler
