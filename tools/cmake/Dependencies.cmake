# Finds what the chosen parts need, and names everything that is missing in one message.
set(paddle_lite_missing "")

# Finds PACKAGE, which Debian and Ubuntu ship as APT_NAME. OPTION turns off the part that needs it.
macro(paddle_lite_find package apt_name option)
  find_package(${package} CONFIG QUIET)
  if(NOT ${package}_FOUND)
    string(APPEND paddle_lite_missing "\n  ${package}: apt-get install ${apt_name}")
    if(NOT "${option}" STREQUAL "")
      string(APPEND paddle_lite_missing ", or do without it: -D${option}=OFF")
    endif()
  endif()
endmacro()

find_package(Threads REQUIRED)
paddle_lite_find(Eigen3 libeigen3-dev "")
paddle_lite_find(hwy libhwy-dev "")
paddle_lite_find(nlohmann_json nlohmann-json3-dev "")
find_package(ZLIB QUIET)
if(NOT ZLIB_FOUND)
  string(APPEND paddle_lite_missing "\n  zlib: apt-get install zlib1g-dev")
endif()
find_path(PADDLE_LITE_XXHASH_DIR xxhash.h DOC "The folder that has xxhash.h, of version 0.8 or later")
if(NOT PADDLE_LITE_XXHASH_DIR)
  string(APPEND paddle_lite_missing "\n  xxHash: apt-get install libxxhash-dev")
endif()

if(PADDLE_LITE_WITH_GFLAGS)
  # A process may hold only one gflags and one glog, so an application's own targets come first.
  if(NOT TARGET gflags AND NOT TARGET gflags::gflags)
    paddle_lite_find(gflags libgflags-dev PADDLE_LITE_WITH_GFLAGS)
  endif()
  if(NOT TARGET glog::glog)
    paddle_lite_find(glog libgoogle-glog-dev PADDLE_LITE_WITH_GFLAGS)
  endif()
  set(paddle_lite_gflags gflags)
  if(TARGET gflags::gflags)
    set(paddle_lite_gflags gflags::gflags)
  endif()
elseif(PADDLE_LITE_BUILD_TOOLS OR PADDLE_LITE_BUILD_TESTS OR PADDLE_LITE_BUILD_BENCHMARKS)
  message(FATAL_ERROR
    "The commands, tests and benchmarks need gflags. With PADDLE_LITE_WITH_GFLAGS=OFF, also set "
    "PADDLE_LITE_BUILD_TOOLS, PADDLE_LITE_BUILD_TESTS and PADDLE_LITE_BUILD_BENCHMARKS to OFF.")
endif()

if(PADDLE_LITE_BUILD_TESTS)
  paddle_lite_find(GTest "libgtest-dev libgmock-dev" PADDLE_LITE_BUILD_TESTS)
endif()

if(PADDLE_LITE_BUILD_BENCHMARKS)
  paddle_lite_find(benchmark libbenchmark-dev PADDLE_LITE_BUILD_BENCHMARKS)
endif()

if(paddle_lite_missing)
  message(FATAL_ERROR "paddle_lite cannot find these packages:${paddle_lite_missing}\n"
                      "On Debian and Ubuntu, tools/setup.sh installs them all.")
endif()
