# Here each fuzz target only replays its seeds and past findings. libfuzzer/ has the build that
# fuzzes.
add_compile_options(-O0)
add_library(paddle_lite_fuzz_replay OBJECT any_file.cc fuzz.cc replay_main.cc)
target_link_libraries(paddle_lite_fuzz_replay PUBLIC paddle_lite_internal)

function(paddle_lite_add_fuzz_replay name)
  add_executable(${name}_fuzz ${name}_fuzz.cc)
  target_link_libraries(${name}_fuzz PRIVATE paddle_lite_fuzz_replay ${ARGN})
  add_test(NAME ${name}_fuzz COMMAND ${name}_fuzz ${CMAKE_CURRENT_SOURCE_DIR}/seeds/${name})
endfunction()

foreach(name flag gguf header index manifest npy pickle place zip)
  paddle_lite_add_fuzz_replay(${name})
endforeach()
if(PADDLE_LITE_BUILD_TOOLS)
  paddle_lite_add_fuzz_replay(trace paddle_lite_trace)
  add_test(NAME escaping_test
    COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/escaping_test.sh $<TARGET_FILE_DIR:pl_load>)
endif()
