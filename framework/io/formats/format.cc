#include "framework/io/formats/format.h"

#include <utility>

#include "framework/tensor/internal.h"

namespace paddle_lite::io {

void LocateIn(const EncodedRun& run, std::size_t offset, ListedTensor& tensor,
              std::shared_ptr<const InputFile> copy) {
  if (run.encoding == EncodedRun::Encoding::kPlain && copy == nullptr) {
    tensor.offset = run.offset + offset;
  } else {
    tensor.offset = offset;
    tensor.encoded = std::make_shared<EncodedBytes>(EncodedBytes{{run}, std::move(copy)});
  }
}

Shape StridesOf(const ListedTensor& tensor) {
  return tensor.strides.empty() ? ContiguousStrides(tensor.dims) : Shape(tensor.strides);
}

std::size_t SpannedBytes(const ListedTensor& tensor) {
  if (tensor.strides.empty() || tensor.bytes == 0) return tensor.bytes;
  CheckStrides(tensor.dims, tensor.strides, tensor.dtype);
  return ExtentOf(tensor.dims, tensor.strides).end * SizeOf(tensor.dtype);
}

void CompleteClause(const InputFile& file, FunctionRef<void()> step) {
  try {
    step();
  } catch (const Error& error) {
    if (error.error_number() != 0) throw;  // A read has failed, and says so in full.
    file.CheckUnchanged();                 // That would be the real cause.
    FailBecause(error, "Cannot load ", Quote(file.version().path), ": ", error.what());
  }
}

}  // namespace paddle_lite::io
