#pragma once

// The whole public API, but for the opt-in eigen.hpp.
#include "dodiff/compile.hpp"
#include "dodiff/error.hpp"
#include "dodiff/eval.hpp"
#include "dodiff/grad.hpp"
#include "dodiff/graph.hpp"
#include "dodiff/op.hpp"
#include "dodiff/ops/attention.hpp"
#include "dodiff/ops/creation.hpp"
#include "dodiff/ops/losses.hpp"
#include "dodiff/ops/normalization.hpp"
#include "dodiff/ops/reductions.hpp"
#include "dodiff/ops/shape.hpp"
#include "dodiff/optimizers.hpp"
#include "dodiff/tensor.hpp"
