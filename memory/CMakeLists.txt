paddle_lite_public_headers(allocation.h arena.h copy.h pools.h resource.h scope.h)
paddle_lite_sources(allocation.cc arena.cc copy.cc pools.cc resource.cc scope.cc)
paddle_lite_sources(
  pool/arena_choice.cc pool/arena_growth.cc pool/arena_shrinking.cc pool/block_records.cc
  pool/buddy_allocator.cc pool/budget.cc pool/direct_blocks.cc pool/idle_thread.cc pool/limit.cc
  pool/mappings.cc pool/observer.cc pool/pending_frees.cc pool/pool.cc pool/pool_arena.cc
  pool/pool_control.cc pool/pool_growth.cc pool/pool_registry.cc pool/pool_sleep.cc pool/sizing.cc
  pool/thread_cache.cc)
paddle_lite_sources(recording/recorder.cc recording/recording_file.cc)
paddle_lite_sources(system/page_source.cc system/pinned_allocator.cc system/system_allocator.cc)
paddle_lite_sources(transfer/copy_table.cc transfer/host_copy.cc transfer/staging_buffer.cc)
