paddle_lite_public_headers(offloader.h prefetcher.h)
paddle_lite_sources(offloader.cc prefetcher.cc)
paddle_lite_sources(storages/moves.cc storages/registry.cc)
