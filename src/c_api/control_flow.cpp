#include "dodiff/control_flow.hpp"

#include "c_api/call.hpp"

using namespace dodiff;
using namespace dodiff::c_api;

namespace {

// A handle that lasts for one call of a dodiff_body.
class LentList {
 public:
  explicit LentList(Variables variables) : list_(std::make_shared<List>(std::move(variables))) {
    Reservation slot;
    slot.reserve(1);
    handle_ = static_cast<dodiff_list*>(slot.add(list_));
  }
  LentList(const LentList&) = delete;
  LentList& operator=(const LentList&) = delete;
  ~LentList() { erase_object(handle_); }

  dodiff_list* handle() const { return handle_; }
  const Variables& variables() const { return std::get<Variables>(*list_); }

 private:
  std::shared_ptr<List> list_;
  dodiff_list* handle_ = nullptr;
};

GraphFunction function_of(dodiff_body body, void* context, Name name) {
  require_pointer(body != nullptr, name);
  return [=](const Variables& variables) {
    const LentList arguments(variables);
    const LentList results({});
    const std::uint64_t earlier_errors = error_count();
    if (const dodiff_status status = body(context, arguments.handle(), results.handle()); status != DODIFF_OK) {
      const std::string cause = error_count() == earlier_errors ? "" : std::string(": ") + dodiff_error_message();
      throw CallbackFailure(name.quoted() + " returned " + std::to_string(status) + cause);
    }
    return results.variables();
  };
}

Variables joined(Variables first, const Variables& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

}  // namespace

dodiff_status dodiff_cond(dodiff_variable* predicate, dodiff_body then_body, dodiff_body else_body, void* context,
                          dodiff_list** results) {
  return give(__func__, results, [&] {
    const GraphFunction then_branch = function_of(then_body, context, "then_body");
    const GraphFunction else_branch = function_of(else_body, context, "else_body");
    return cond(get(predicate, "predicate"), [&] { return then_branch({}); }, [&] { return else_branch({}); });
  });
}

dodiff_status dodiff_while_loop(dodiff_body condition, dodiff_body body, void* context, dodiff_variable* const* initial,
                                int64_t carry_count, dodiff_options* options, dodiff_list** results) {
  return give(__func__, results, [&] {
    const Attributes given = attributes_of(options);
    WhileOptions loop;
    Integers limit;
    read_settings("options", given,
                  {{"max_iterations", limit}, {"checkpoint", loop.checkpoint}, {"segment", loop.segment}});
    if (given.contains("max_iterations")) loop.max_iterations = limit;
    const auto goes_on = [test = function_of(condition, context, "condition")](const Variables& carries) {
      const Variables answer = test(carries);
      if (answer.size() != 1) throw Error("the condition must have 1 result, not " + std::to_string(answer.size()));
      return answer[0];
    };
    return while_loop(goes_on, function_of(body, context, "body"), variables_of(initial, carry_count, "initial"), loop);
  });
}

dodiff_status dodiff_scan(dodiff_body body, void* context, dodiff_variable* const* initial, int64_t carry_count,
                          dodiff_variable* const* sequences, int64_t sequence_count, dodiff_options* options,
                          dodiff_list** results) {
  return give(__func__, results, [&] {
    const Attributes given = attributes_of(options);
    ScanOptions loop;
    Integers length;
    read_settings(
        "options", given,
        {{"length", length}, {"reverse", loop.reverse}, {"checkpoint", loop.checkpoint}, {"segment", loop.segment}});
    if (given.contains("length")) loop.length = length;
    const GraphFunction flat_body = function_of(body, context, "body");
    const IndexedScanBody step = [&](const Variables& carries, const Variables& slices, const Variable& index) {
      const Variables all = flat_body(joined(joined(carries, slices), {index}));
      const auto outputs = all.begin() + std::min(std::ssize(carries), std::ssize(all));
      return ScanResult{.carries = Variables(all.begin(), outputs), .outputs = Variables(outputs, all.end())};
    };
    const ScanResult last = scan(step, variables_of(initial, carry_count, "initial"),
                                 variables_of(sequences, sequence_count, "sequences"), loop);
    return joined(last.carries, last.outputs);
  });
}

dodiff_status dodiff_subgraph_trace(dodiff_graph* graph, dodiff_body body, void* context, dodiff_variable* const* like,
                                    int64_t argument_count, dodiff_subgraph** subgraph, dodiff_list** captures) {
  Out subgraph_out(subgraph);
  Out captures_out(captures);
  const auto work = [&] {
    const Variables examples = variables_of(like, argument_count, "like");
    std::vector<TensorType> types(examples.size());
    std::ranges::transform(examples, types.begin(), &Variable::type);
    const Closure closure = trace_subgraph(get(graph, "graph"), types, function_of(body, context, "body"));
    subgraph_out.put(closure.subgraph);
    captures_out.put(closure.captures);
  };
  return guarded(__func__, work, subgraph_out, captures_out);
}
