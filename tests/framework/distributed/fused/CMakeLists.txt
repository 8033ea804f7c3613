paddle_lite_add_test(fused_test fused_matmul_test.cc scope_test.cc unaligned_test.cc)
