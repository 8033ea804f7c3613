// Following the tensors that PyTorch makes from our capsules. See Note [Versions].
#pragma once

namespace paddle_lite::python {

// Call it before each export, with the GIL. It does nothing until PyTorch has been imported.
void WatchTorchImports();

}  // namespace paddle_lite::python
