// Machine code for x86-64 with AVX2 or AVX-512.
#include "codegen/routine.hpp"

#ifndef DODIFF_HAS_XBYAK

namespace dodiff::codegen {

std::int64_t machine_vector_bytes() { return 0; }
std::unique_ptr<Routine> translated(const Program& /*program*/) { return nullptr; }

}  // namespace dodiff::codegen

#else

#include <cstring>
#include <exception>

#include "codegen/x86_emitter.hpp"
#include "kernels/common/instruction_set.hpp"

namespace dodiff::codegen {
namespace {

// On Windows the pages come from the heap, which must not put other data in the last one: it becomes read-only.
std::size_t whole_pages(std::size_t bytes) {
  constexpr std::size_t kPage = 4096;
  return (bytes + kPage - 1) / kPage * kPage;
}

// Its pages are written once, and only then made executable.
class MachineCode final : public Routine {
 public:
  MachineCode(const Program& program, X86Code code)
      : hosts_(program.hosts),
        constants_(std::move(code.constants)),
        pages_(whole_pages(code.size), Xbyak::DontSetProtectRWE) {
    lay_out(program, code.cells);
    pages_.db(code.bytes.get(), code.size);
    is_executable_ = pages_.setProtectModeRE(false);
  }

  bool is_executable() const { return is_executable_; }

  void run(std::byte* frame) const override {
    Context context{.hosts = hosts_.data(), .failure = nullptr};
    reinterpret_cast<Frame*>(frame)->context = &context;
    const int status = pages_.getCode<X86Entry>()(frame, constants_.data());
    if (context.failure) std::rethrow_exception(context.failure);
    if (status != 0) hosts_[static_cast<std::size_t>(status - 1)](frame);
  }

  // No exception may pass through machine code, which has no unwind tables.
  static bool call_host(std::byte* frame, std::size_t host) noexcept {
    auto& context = *static_cast<Context*>(reinterpret_cast<Frame*>(frame)->context);
    try {
      context.hosts[host](frame);
      return true;
    } catch (...) {
      context.failure = std::current_exception();
      return false;
    }
  }

 private:
  struct Context {
    const Host* hosts;
    std::exception_ptr failure;
  };

  std::vector<Host> hosts_;
  std::vector<X86Code::Line> constants_;
  Xbyak::CodeArray pages_;
  bool is_executable_ = false;
};

}  // namespace

std::int64_t machine_vector_bytes() {
  const std::string set = kernels::current_instruction_set();
  return set == "AVX3" ? 64 : set == "AVX2" ? 32 : 0;
}

std::unique_ptr<Routine> translated(const Program& program) {
  const std::int64_t vector_bytes = machine_vector_bytes();
  if (vector_bytes == 0) return nullptr;
  try {
    auto code = std::make_unique<MachineCode>(program, emit_x86(program, vector_bytes, MachineCode::call_host));
    return code->is_executable() ? std::move(code) : nullptr;
  } catch (const Xbyak::Error& error) {
    if (error != Xbyak::ERR_CANT_ALLOC) throw;
    return nullptr;
  }
}

}  // namespace dodiff::codegen

#endif
