#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "../../platform/export.h"
#include "../tensor/tensor.h"
#include "../tensor/tensor_list.h"

namespace paddle_lite {

namespace offload {
class StorageRegistry;
}  // namespace offload

struct KindOptions {
  // Offload reuses the host's copy instead of copying back. So that no change is lost, the tensors
  // can be written only while they are offloaded.
  bool read_only = false;
  // Where Reload puts the tensors; by default, where they are. If they are elsewhere, which must be
  // on the host, they start out offloaded. That is how a model larger than its device is added.
  std::optional<Place> home = std::nullopt;
};

struct OffloadOptions {
  // What does not fit the pinned limit goes to pageable memory, instead of failing the call.
  bool spill = false;
};

// Moves the storage of tensors between its home and the host. Every view of a storage follows it:
// place() changes, and dims and strides do not. A move invalidates the pointers that data() gave,
// and the Eigen views.
//
// A call that throws moves nothing, and a call that is repeated does nothing. Threads may share
// an Offloader. If a move meets another thread's call on the same tensor, the later one throws.
class PADDLE_LITE_API Offloader {
 public:
  Offloader();
  // Copies are the same Offloader. When the last is gone, its tensors stay where they are.
  Offloader(const Offloader&) = default;
  Offloader& operator=(const Offloader&) = default;

  // Registers the whole storage of each tensor under `kind`, any name, without keeping it alive. A
  // storage may have several kinds, and moves with any of them. Once it dies, nothing of it is
  // kept. Throws for storage that is wrapped, exported, symmetric or another Offloader's.
  void Add(const std::string& kind, const TensorList& tensors, const KindOptions& options = {});
  void Add(const std::string& kind, const Tensor& tensor, const KindOptions& options = {}) {
    Add(kind, TensorList{tensor}, options);
  }

  // Moves the kinds to `place`, pinned or the CPU, and frees their memory at home. The tensors that
  // a Graph on a device uses stay where they are.
  void Offload(const std::vector<std::string>& kinds, Place place,
               const OffloadOptions& options = {});
  // Moves them home, and keeps their host buffers for the next Offload. Throws while a HostView of
  // one lives.
  void Reload(const std::vector<std::string>& kinds);

  // The same in the order of `stream`. place() changes at once, and later use waits for the copy.
  void OffloadAsync(const std::vector<std::string>& kinds, Place place, const Stream& stream,
                    const OffloadOptions& options = {});
  void ReloadAsync(const std::vector<std::string>& kinds, const Stream& stream);

 private:
  friend class Prefetcher;

  std::shared_ptr<offload::StorageRegistry> registry_;
};

}  // namespace paddle_lite
