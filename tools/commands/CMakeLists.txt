add_library(paddle_lite_command STATIC command.cc)
target_link_libraries(paddle_lite_command
  PUBLIC paddle_lite_internal nlohmann_json::nlohmann_json gflags glog::glog)

# An installed command. It holds its own copy of the library.
function(paddle_lite_add_command name)
  add_executable(${name} ${ARGN})
  paddle_lite_unity(${name})
  target_link_libraries(${name} PRIVATE paddle_lite_gflags_glog paddle_lite_command)
  set_target_properties(${name} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS ${name})
endfunction()

add_library(paddle_lite_trace STATIC replay/layout.cc replay/recording.cc replay/trace.cc)
paddle_lite_unity(paddle_lite_trace)
target_link_libraries(paddle_lite_trace PUBLIC paddle_lite_internal)

paddle_lite_add_command(pl_bandwidth pl_bandwidth.cc)
paddle_lite_add_command(pl_info pl_info.cc)
paddle_lite_add_command(pl_replay
  replay/chart.cc replay/map.cc replay/model.cc replay/page.cc replay/pl_replay.cc replay/report.cc)
target_link_libraries(pl_replay PRIVATE paddle_lite_trace)
add_subdirectory(launch)
add_subdirectory(load)
