#pragma once

#include "framework/io/formats/format.h"
#include "framework/io/formats/pickle/pickle.h"

namespace paddle_lite::io {

// A file that is one pickle of NumPy's arrays, as paddle.save writes. If it bears Paddle's marks or
// one of its extensions, uint16 stands for bfloat16.
FileListing ListPaddlePickle(const Pickle& pickle);

}  // namespace paddle_lite::io
