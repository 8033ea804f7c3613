#include <utility>

#include "framework/io/read/read_tensors.h"
#include "framework/tensor/factories.h"
#include "framework/tensor/internal.h"
#include "platform/internal.h"

namespace paddle_lite::io {
namespace {

bool CanMap(const StoredTensor& stored) {
  return stored.bytes > 0 && stored.pieces.empty() && !stored.encoded && !stored.fix.any() &&
         stored.offset % SizeOf(stored.dtype) == 0;
}

Tensor MapPages(const StoredTensor& stored, const CheckpointFile& file) {
  std::shared_ptr<const FileMapping> mapping = file.Map();
  std::byte* const first = mapping->data() + stored.offset;
  return Wrap(first, stored.dims, stored.dtype, CPUPlace(),
              {.strides = StridesOf(stored), .deleter = [kept = std::move(mapping)](void*) {}});
}

}  // namespace

Tensor Map(const Checkpoint& checkpoint, std::string_view name) {
  const StoredTensor& stored = checkpoint.Find(name);
  Tensor tensor = CanMap(stored) ? MapPages(stored, checkpoint.files[stored.file])
                                 : ReadTensor(checkpoint, name, CPUPlace(), {});
  // A copy too, or a program would work or fail by how its file happens to be aligned.
  TensorAccess::StorageOf(tensor)->set_read_only(ReadOnly::kByOwner);
  return tensor;
}

}  // namespace paddle_lite::io
