# What the fuzzer has found stays fixed by these tests, in every build.
file(GLOB sources CONFIGURE_DEPENDS *_test.cpp)
add_executable(findings_tests ${sources} ../formats/onnx/model_writer.cpp)
dodiff_configure(findings_tests)
target_link_libraries(findings_tests PRIVATE dodiff_test_support)
add_test(NAME findings COMMAND findings_tests)

# Every build has this target, which gives the linter its flags. Only Clang can link it.
add_library(fuzz_harness OBJECT EXCLUDE_FROM_ALL
  allowance.cpp exercise.cpp json_mutator.cpp main.cpp protobuf_mutator.cpp ../support/scratch.cpp)
dodiff_configure(fuzz_harness)
target_include_directories(fuzz_harness PRIVATE .. ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(fuzz_harness PUBLIC dodiff_static)

if(DODIFF_BUILD_FUZZER)
  add_executable(fuzz_readers EXCLUDE_FROM_ALL)
  target_link_libraries(fuzz_readers PRIVATE fuzz_harness)
  target_link_options(fuzz_readers PRIVATE ${DODIFF_FUZZER_LINK_FLAGS})
endif()
