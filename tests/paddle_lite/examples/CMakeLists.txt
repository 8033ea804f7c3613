# The program runs the examples, which it finds beside itself, as it does ../data/digits.csv.
paddle_lite_add_test(examples_test examples_test.cc llama_test.cc llama_reference.cc
  $<TARGET_OBJECTS:example_llama> $<TARGET_OBJECTS:example_operators>)
target_link_libraries(examples_test PRIVATE nlohmann_json::nlohmann_json)
add_dependencies(examples_test llama pl_launch train_classifier)
set(runs examples_test)
if(PADDLE_LITE_HAS_CUDA)
  list(APPEND runs examples_test_on_sim)
endif()
set_tests_properties(${runs} PROPERTIES FIXTURES_REQUIRED digits LABELS examples)

add_test(NAME examples_digits
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/fetch_digits.sh ${PROJECT_BINARY_DIR}/data/digits.csv)
set_tests_properties(examples_digits PROPERTIES
  FIXTURES_SETUP digits SKIP_RETURN_CODE 77 LABELS examples)

if(NOT PADDLE_LITE_SANITIZE)
  add_test(NAME examples_standalone
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/standalone_test.sh
            ${PROJECT_BINARY_DIR} ${CMAKE_CURRENT_BINARY_DIR}/standalone -G ${CMAKE_GENERATOR}
            -DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER} -DCMAKE_CUDA_COMPILER=${CMAKE_CUDA_COMPILER})
  set_tests_properties(examples_standalone PROPERTIES LABELS examples RESOURCE_LOCK compiler)
elseif(PADDLE_LITE_SANITIZE MATCHES "thread")
  # Eigen's own code has fences, of which GCC warns that TSan cannot see them.
  target_compile_options(example_operators PRIVATE
    "$<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-tsan>" "$<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=-Wno-tsan>")
endif()
