# Builds with paddle_lite, or on its own against the installed package:
#   cmake -S . -B build -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build
cmake_minimum_required(VERSION 3.25)
project(paddle_lite_examples LANGUAGES CXX)

if(PROJECT_IS_TOP_LEVEL)
  if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release)
  endif()
  find_package(paddle_lite 0.1 CONFIG REQUIRED COMPONENTS paddle_lite)
  find_package(Eigen3 CONFIG REQUIRED)
  find_package(nlohmann_json CONFIG REQUIRED)
endif()

add_library(example_operators OBJECT operators.cc)
target_link_libraries(example_operators PRIVATE paddle_lite::core Eigen3::Eigen)

add_library(example_llama OBJECT llama_config.cc llama_model.cc)
target_link_libraries(example_llama PRIVATE paddle_lite::core nlohmann_json::nlohmann_json)

add_executable(llama llama.cc)
target_link_libraries(llama PRIVATE example_llama example_operators paddle_lite::paddle_lite)

add_executable(train_classifier train_classifier.cc dataset.cc)
target_link_libraries(train_classifier PRIVATE example_operators paddle_lite::paddle_lite)

# With CUDA, nvcc compiles the operators for both kinds of place.
if(paddle_lite_HAS_CUDA OR PADDLE_LITE_HAS_CUDA)
  if(PROJECT_IS_TOP_LEVEL)
    enable_language(CUDA)
    target_compile_options(example_operators PRIVATE --expt-relaxed-constexpr)
  endif()
  set_source_files_properties(operators.cc PROPERTIES LANGUAGE CUDA)
  # Both warnings are about Eigen's own code.
  target_compile_options(example_operators PRIVATE -diag-suppress=20012,20014)
  # Eigen is slow to compile, so there is one architecture, which the driver fits to any GPU.
  set_target_properties(example_operators llama train_classifier PROPERTIES
    CUDA_ARCHITECTURES 75-virtual CUDA_RUNTIME_LIBRARY Shared)
endif()
