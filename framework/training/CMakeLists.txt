paddle_lite_public_headers(norm.h)
paddle_lite_sources(norm.cc)
paddle_lite_sources(global_norm/coverage.cc global_norm/inputs.cc)
