# The targets under libFuzzer, each from just the sources that it needs. tools/fuzz.sh builds this.
cmake_minimum_required(VERSION 3.25)
project(paddle_lite_fuzz LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
cmake_path(SET root NORMALIZE ${PROJECT_SOURCE_DIR}/../../..)
include_directories(${root})
add_compile_definitions(_GLIBCXX_ASSERTIONS)
add_compile_options(
  -O1 -gline-tables-only -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all)
add_link_options(-fsanitize=fuzzer,address,undefined)
find_package(nlohmann_json CONFIG REQUIRED)
find_package(ZLIB REQUIRED)

function(add_sources name)
  list(TRANSFORM ARGN PREPEND ${root}/)
  add_library(${name} OBJECT ${ARGN})
endfunction()

function(add_fuzzer name)
  add_executable(${name}_fuzz ../${name}_fuzz.cc)
  target_link_libraries(${name}_fuzz PRIVATE common ${ARGN})
endfunction()

add_sources(common
  platform/base/text.cc platform/dtype.cc platform/error.cc platform/os/file_size_limit.cc
  tests/fuzz/fuzz.cc)
add_sources(flags platform/flags.cc platform/logging.cc platform/os/fork.cc)
add_sources(place platform/cuda/no_runtime.cc platform/place.cc)
target_compile_definitions(place PRIVATE "PADDLE_LITE_WHY_NO_CUDA=\"it is a fuzzer\"")
add_sources(trace
  tools/commands/replay/layout.cc tools/commands/replay/recording.cc tools/commands/replay/trace.cc)
file(GLOB_RECURSE parsers CONFIGURE_DEPENDS RELATIVE ${root}
  ${root}/framework/io/checkpoint/*.cc ${root}/framework/io/formats/*.cc)
add_sources(io ${parsers}
  framework/io/file/checksum.cc framework/io/file/direct_file.cc framework/io/file/input_file.cc
  framework/io/file/mapping.cc framework/io/file/path_hint.cc framework/io/read/byte_source.cc
  framework/io/state/coverage.cc framework/io/state/manifest.cc framework/io/state/names.cc
  framework/io/state/open_state.cc framework/io/state/sharding_info.cc
  framework/tensor/layout/strides.cc framework/tensor/shape.cc platform/logging.cc
  platform/os/fork.cc platform/os/launcher.cc platform/os/machine.cc platform/os/pages.cc
  tests/fuzz/any_file.cc)
target_link_libraries(io PUBLIC nlohmann_json::nlohmann_json ZLIB::ZLIB)

add_fuzzer(flag flags)
foreach(name gguf header index manifest npy pickle zip)
  add_fuzzer(${name} io)
endforeach()
add_fuzzer(place place)
add_fuzzer(trace place trace)
