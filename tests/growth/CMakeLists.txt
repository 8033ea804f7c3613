# Memory and work follow what is alive, however much has come and gone.
paddle_lite_add_test(growth_test clip_test.cc heap.cc offloader_test.cc soak_test.cc)
