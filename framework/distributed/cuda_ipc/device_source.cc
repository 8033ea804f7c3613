#include "framework/distributed/cuda_ipc/device_peer_buffers.h"
#include "framework/distributed/cuda_ipc/shared_block.h"
#include "framework/distributed/cuda_ipc/signal_pads.h"
#include "framework/distributed/group/peer_buffers.h"
#include "platform/internal.h"

namespace paddle_lite::distributed {
namespace {

class DeviceSource final : public SymmetricSource {
 public:
  explicit DeviceSource(int device) : device_(device) {}

  std::byte* Allocate(std::size_t bytes) override {
    block_ = SharedBlock::TryMake(device_, bytes);
    return block_ ? block_->data() : nullptr;
  }
  void Free(Region /*region*/) noexcept override { block_.reset(); }
  std::size_t granule() const override { return cuda::kIpcGranule; }

  std::string ExplainRefusal() const override {
    return StrCat("cudaMalloc refused: the device has ", FormatBytes(cuda::FreeMemory(device_)),
                  " free. Symmetric memory stays allocated until every rank has dropped it.");
  }

  std::shared_ptr<PeerBuffers> Share(const std::shared_ptr<LocalRanks>& local,
                                     Storage& own) override {
    auto peers = std::make_shared<DevicePeerBuffers>(local, device_);
    peers->storages = block_->Share(*local, own.data(), own.size());
    for (const std::shared_ptr<Storage>& storage : peers->storages) {
      peers->data.push_back(storage ? storage->data() : own.data());
    }
    return peers;
  }

 private:
  const int device_;
  std::unique_ptr<SharedBlock> block_;
};

}  // namespace

std::shared_ptr<SymmetricSource> MakeDeviceSource(int device) {
  cuda::RequireDevice(device);
  return std::make_shared<DeviceSource>(device);
}

}  // namespace paddle_lite::distributed
