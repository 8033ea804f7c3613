paddle_lite_public_headers(offloader.h prefetcher.h weight_cache.h)
paddle_lite_sources(offloader.cc prefetcher.cc weight_cache.cc)
paddle_lite_sources(storages/moves.cc storages/registry.cc)
paddle_lite_sources(
  weights/cache.cc weights/eviction_order.cc weights/fetcher.cc weights/use_history.cc
  weights/weight_list.cc weights/weight_memory.cc)
