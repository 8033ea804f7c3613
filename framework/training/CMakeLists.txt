paddle_lite_public_headers(norm.h offloader.h prefetcher.h)
paddle_lite_sources(
  norm.cc norm_coverage.cc norm_inputs.cc offload/moves.cc offload/registry.cc offloader.cc
  overlap_search.cc prefetcher.cc)
