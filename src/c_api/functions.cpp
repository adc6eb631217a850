// Compiling and running.
#include <list>
#include <mutex>

#include "c_api/call.hpp"
#include "dodiff/modes.hpp"

using namespace dodiff;
using namespace dodiff::c_api;

struct dodiff::c_api::Runner {
  explicit Runner(Function compiled)
      : function(std::move(compiled)), output_count(std::ssize(function.signature().outputs)) {}

  Function function;
  std::int64_t output_count;
  // The argument lists of finished calls, so that a steady call allocates nothing.
  std::mutex mutex;
  std::list<std::vector<Tensor>> idle;
};

namespace {

// The tensors of one call.
class CallTensors {
 public:
  explicit CallTensors(Runner& runner) : runner_(runner) {
    const std::scoped_lock lock(runner.mutex);
    if (runner.idle.empty()) runner.idle.emplace_back();
    own_.splice(own_.end(), runner.idle, runner.idle.begin());
  }
  CallTensors(const CallTensors&) = delete;
  CallTensors& operator=(const CallTensors&) = delete;
  ~CallTensors() {
    own_.front().clear();
    const std::scoped_lock lock(runner_.mutex);
    runner_.idle.splice(runner_.idle.begin(), own_);
  }

  void add_inputs(dodiff_tensor* const* inputs, std::int64_t count) {
    require_array(inputs != nullptr, count, "inputs");
    for (std::int64_t i = 0; i < count; ++i) own_.front().push_back(readable(inputs[i], {"inputs", i}));
  }
  void add_outputs(dodiff_tensor* const* outputs, std::int64_t count) {
    require_array(outputs != nullptr, count, "outputs");
    for (std::int64_t i = 0; i < count; ++i) own_.front().push_back(writable(outputs[i], {"outputs", i}));
  }
  std::span<const Tensor> all() const { return own_.front(); }

 private:
  Runner& runner_;
  std::list<std::vector<Tensor>> own_;
};

}  // namespace

dodiff_status dodiff_compile(dodiff_variable* const* inputs, int64_t input_count, dodiff_variable* const* outputs,
                             int64_t output_count, dodiff_updates* updates, dodiff_options* options,
                             dodiff_function** function) {
  return give(__func__, function, [&] {
    return compile(variables_of(inputs, input_count, "inputs"), variables_of(outputs, output_count, "outputs"),
                   updates == nullptr ? Updates() : *get(updates, "updates"), compile_options_of(options));
  });
}

dodiff_status dodiff_function_run(dodiff_function* function, dodiff_tensor* const* inputs, int64_t input_count,
                                  dodiff_tensor** outputs, int64_t output_count) {
  return give_all(__func__, outputs, output_count, [&] {
    const std::shared_ptr<Runner> runner = get(function, "function");
    if (output_count != runner->output_count) {
      throw Error("the function has " + std::to_string(runner->output_count) + " outputs, not " +
                  std::to_string(output_count));
    }
    CallTensors tensors(*runner);
    tensors.add_inputs(inputs, input_count);
    return runner->function(tensors.all());
  });
}

dodiff_status dodiff_function_run_into(dodiff_function* function, dodiff_tensor* const* inputs, int64_t input_count,
                                       dodiff_tensor* const* outputs, int64_t output_count) {
  return guarded(__func__, [&] {
    const std::shared_ptr<Runner> runner = get(function, "function");
    CallTensors tensors(*runner);
    tensors.add_inputs(inputs, input_count);
    const std::size_t first_output = tensors.all().size();
    tensors.add_outputs(outputs, output_count);
    runner->function.run_into(tensors.all().first(first_output), tensors.all().subspan(first_output));
  });
}

dodiff_status dodiff_training_mode(dodiff_variable* const* variables, int64_t count, dodiff_variable** fixed) {
  return give_all(__func__, fixed, count, [&] { return training_mode(variables_of(variables, count, "variables")); });
}

dodiff_status dodiff_inference_mode(dodiff_variable* const* variables, int64_t count, dodiff_variable** fixed) {
  return give_all(__func__, fixed, count, [&] { return inference_mode(variables_of(variables, count, "variables")); });
}
