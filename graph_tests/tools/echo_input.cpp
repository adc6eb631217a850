// Prints its arguments, a line each, and then its input. With "fail" it then fails, and with "hang" it never ends.
#include <chrono>
#include <cstdio>
#include <span>
#include <string>
#include <thread>

#include "platform/program.hpp"
#include "platform/terminal.hpp"

int main(int argc, char** argv) {
  dodiff::platform::set_up_program(argc, argv);
  for (const char* word : std::span(argv + 1, argv + argc))
    dodiff::platform::write_text(stdout, word + std::string("\n"));
  for (int byte = 0; (byte = std::getchar()) != EOF;) std::putchar(byte);
  const std::string last = argv[argc - 1];
  if (last == "hang") std::this_thread::sleep_for(std::chrono::hours(1));
  return last == "fail" ? 1 : 0;
}
