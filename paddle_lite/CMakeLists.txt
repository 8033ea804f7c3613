# Applications include each of these as <paddle_lite/NAME>.
paddle_lite_public_headers(dlpack.h eigen.h paddle_lite.h)
