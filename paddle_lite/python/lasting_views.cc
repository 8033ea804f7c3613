#include "paddle_lite/python/lasting_views.h"

#include <memory>
#include <unordered_map>
#include <utility>

#include "framework/interop/internal.h"
#include "paddle_lite/python/autograd.h"
#include "paddle_lite/python/errors.h"
#include "paddle_lite/python/gil.h"

namespace paddle_lite::python {
namespace {

struct Origin {
  nb::object tensor;
  std::uintptr_t address;
  std::shared_ptr<void> watch;
};

std::unordered_map<const void*, Origin>& Origins() {
  static constinit std::unordered_map<const void*, Origin>* origins = nullptr;
  if (origins == nullptr) origins = new std::unordered_map<const void*, Origin>;
  return *origins;
}

std::uintptr_t AddressOf(nb::handle theirs) {
  return nb::cast<std::uintptr_t>(theirs.attr("data_ptr")());
}

}  // namespace

Tensor KeepTrackOf(const Tensor& view, nb::handle theirs) {
  if (view.numel() == 0) return view;
  // The origin goes first, so that it is the storage that lets go of the memory.
  Tensor tracked = interop::OnLastView(view, [](const Tensor& last) {
    ReleaseWithGil([&] { Origins().extract(interop::StorageIdOf(last)); });
  });
  Origin origin = {nb::borrow(theirs), AddressOf(theirs),
                   WatchWrites(interop::BytesReachedBy(view), theirs)};
  Origins().emplace(interop::StorageIdOf(view), std::move(origin));
  return tracked;
}

void RefuseFreed(const Tensor& tensor) {
  const auto found = Origins().find(interop::StorageIdOf(tensor));
  if (found == Origins().end()) return;
  const Origin& origin = found->second;
  if (AddressOf(origin.tensor) == origin.address) return;
  Raise(PyExc_BufferError,
        "The framework has freed the memory that this tensor views, as share_memory_() and "
        "resize_() do. Call from_dlpack again.");
}

}  // namespace paddle_lite::python
