paddle_lite_add_test(cuda_kernels_test
  across_ranks_test.cc array.cc copy_test.cc coverage.cc indexed_test.cc matmul_test.cc
  norm_test.cc recode_test.cc)
# All of the library, so that coverage.cc also sees kernels to which no test refers.
target_sources(cuda_kernels_test PRIVATE $<TARGET_OBJECTS:paddle_lite_objects>)
