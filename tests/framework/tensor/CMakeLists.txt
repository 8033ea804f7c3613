paddle_lite_add_test(tensor_test
  deleter_chain_test.cc pointer_test.cc tensor_order_test.cc tensor_test.cc view_test.cc)
