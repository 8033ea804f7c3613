paddle_lite_public_headers(norm.h state.h)
paddle_lite_sources(norm.cc state.cc)
paddle_lite_sources(global_norm/coverage.cc global_norm/inputs.cc)
paddle_lite_sources(
  saving/layout.cc saving/outcome.cc saving/parts.cc saving/save_job.cc saving/saver.cc
  saving/snapshot.cc)
