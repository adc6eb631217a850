#pragma once

#include "dodiff/eval.hpp"

namespace dodiff {

// run_op for the library's own needs, where the caller has had no way to say how many threads it may use.
std::vector<Tensor> run_op_on_one_thread(std::string_view op, const std::vector<Tensor>& inputs,
                                         const Attributes& attributes = {});

}  // namespace dodiff
