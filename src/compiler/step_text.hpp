#pragma once

#include <string>

#include "dodiff/profile.hpp"

namespace dodiff::compiler {

// `op "name" signature`, on one line whatever the name holds.
std::string step_text(const ProfileEvent& event);

}  // namespace dodiff::compiler
