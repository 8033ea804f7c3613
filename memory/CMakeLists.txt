paddle_lite_public_headers(allocation.h copy.h pools.h scope.h)
paddle_lite_sources(allocation.cc copy.cc pools.cc scope.cc)
paddle_lite_sources(
  pool/buddy_allocator.cc pool/limit.cc pool/pending_frees.cc pool/pool.cc pool/pool_growth.cc
  pool/pool_recording.cc pool/pool_registry.cc pool/thread_cache.cc)
paddle_lite_sources(recording/recorder.cc recording/recording_file.cc)
paddle_lite_sources(system/pinned_allocator.cc system/system_allocator.cc)
paddle_lite_sources(transfer/copy_table.cc transfer/host_copy.cc transfer/staging_buffer.cc)
