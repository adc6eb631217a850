#include "dodiff/ops/print.hpp"

#include <cstdio>
#include <cstring>
#include <memory>
#include <mutex>
#include <utility>

#include "dodiff/io.hpp"
#include "ops/support/rules.hpp"
#include "platform/terminal.hpp"

namespace dodiff {
namespace ops {
namespace {

// The sink is null until the program asks for printing. It is shared, so that it may be replaced while it runs.
struct PrintState {
  std::mutex mutex;
  std::shared_ptr<const PrintSink> sink;
};

// The state is never destroyed: a function may be called from a static destructor. Only the sink is dropped at exit,
// since it may own a file that must be flushed.
struct SinkAtExit {
  ~SinkAtExit() {
    std::shared_ptr<const PrintSink> last;
    const std::scoped_lock lock(state->mutex);
    state->sink.swap(last);
  }

  PrintState* state = new PrintState;
};

PrintState& print_state() {
  static PrintState* const state = [] {
    static const SinkAtExit owner;
    return owner.state;
  }();
  return *state;
}

std::shared_ptr<const PrintSink> current_sink() {
  const std::scoped_lock lock(print_state().mutex);
  return print_state().sink;
}

Kernel print_kernel(const KernelContext& op) {
  return {.run = [dtype = op.dtype(0), sizes = op.sizes(0), bytes = byte_count(op.type(0)),
                  label = op.attribute<std::string>("label")](const KernelCall& call) {
    if (bytes > 0) std::memcpy(call.outputs[0], call.inputs[0], bytes);
    const std::shared_ptr<const PrintSink> sink = current_sink();
    if (!sink || !*sink) return;
    const Tensor value = Tensor::empty(dtype, sizes);
    if (bytes > 0) std::memcpy(value.bytes(), call.inputs[0], bytes);
    (*sink)(label, value);
  }};
}

}  // namespace

void add_print_ops(OpDefs& all) {
  all.push_back({
      .name = "print",
      .summary = "The input, which is also printed with `label` if the program has asked for printing.",
      .attributes = {{"label", ""}},
      .traits = Trait::any_dtype | Trait::has_effect,
      .infer = same_as_input,
      .doDiff = [](const DiffContext& op) -> Gradients { return {op.gradient()}; },
      .batch = [](const BatchContext& op) -> std::vector<Batched> {
        return {apply_op("print", op.inputs(), op.attributes())};
      },
      .kernel = print_kernel,
  });
}

}  // namespace ops

Variable print(const Input& x, std::string_view label) {
  const Variable result = apply_op("print", {x}, {{"label", label.empty() ? x.name() : std::string(label)}});
  ops::PrintState& state = ops::print_state();
  const std::scoped_lock lock(state.mutex);
  if (!state.sink) state.sink = std::make_shared<const PrintSink>(print_to_stderr);
  return result;
}

PrintSink set_print_sink(PrintSink sink) {
  auto other = std::make_shared<const PrintSink>(std::move(sink));
  {
    const std::scoped_lock lock(ops::print_state().mutex);
    ops::print_state().sink.swap(other);
  }
  return other ? *other : PrintSink();
}

void print_to_stderr(std::string_view label, const Tensor& value) {
  // One write keeps the lines of different threads apart. If it fails, the computation goes on.
  const std::string text = message("{}{}{}\n", printable(label), label.empty() ? "" : ": ", value);
  platform::write_text(stderr, text);
}

}  // namespace dodiff
