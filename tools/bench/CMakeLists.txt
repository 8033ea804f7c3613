find_package(benchmark CONFIG REQUIRED)

file(GLOB benchmarks CONFIGURE_DEPENDS *_bench.cc)
add_executable(pl_bench main.cc ${benchmarks})
paddle_lite_unity(pl_bench)
target_link_libraries(pl_bench PRIVATE paddle_lite_internal benchmark::benchmark)

if(PADDLE_LITE_HAS_CUDA)
  add_executable(pl_gpu_bench
    main.cc gpu/alloc.cc gpu/copy.cc gpu/gpu_bench.cc gpu/kernels.cc gpu/load.cc gpu/pages.cc)
  paddle_lite_unity(pl_gpu_bench)
  target_link_libraries(pl_gpu_bench PRIVATE paddle_lite_internal benchmark::benchmark)
endif()

add_executable(pl_fused_bench fused.cc)
target_link_libraries(pl_fused_bench PRIVATE paddle_lite_internal)
