add_library(paddle_lite_verify STATIC verify.cc)
target_link_libraries(paddle_lite_verify PUBLIC paddle_lite_internal
                                         PRIVATE nlohmann_json::nlohmann_json)

paddle_lite_add_command(pl_load list.cc pl_load.cc)
target_link_libraries(pl_load PRIVATE paddle_lite_verify)

# For the quick start. It is not installed.
add_executable(pl_make_checkpoint pl_make_checkpoint.cc)
target_link_libraries(pl_make_checkpoint PRIVATE paddle_lite_gflags_glog paddle_lite_command)
