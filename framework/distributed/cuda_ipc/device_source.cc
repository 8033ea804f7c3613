#include "framework/distributed/cuda_ipc/device_peer_buffers.h"
#include "framework/distributed/cuda_ipc/mapped_buffer.h"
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
    if (ShouldMapBuffer(device_)) {
      mapping_ = TryMapBuffer(device_, bytes);
      return mapping_ ? mapping_->data() : nullptr;
    }
    block_ = SharedBlock::TryMake(device_, bytes);
    return block_ ? block_->data() : nullptr;
  }
  void Free(Region /*region*/) noexcept override {
    mapping_.reset();
    block_.reset();
  }
  std::size_t granule() const override { return cuda::kIpcGranule; }

  std::string ExplainRefusal() const override {
    return StrCat("CUDA refused: the device has ", FormatBytes(cuda::FreeMemory(device_)),
                  " free. Symmetric memory stays allocated until every rank has dropped it.");
  }

  std::shared_ptr<PeerBuffers> Share(const std::shared_ptr<LocalRanks>& local,
                                     Storage& own) override {
    auto peers = std::make_shared<DevicePeerBuffers>(local, device_, mapping_);
    // The ranks' buffers may be of different kinds.
    peers->storages = SharedBlock::Share(*local, device_, block_.get(), own.data(), own.size());
    ShareMappings(*local, own, *peers);
    for (const std::shared_ptr<Storage>& storage : peers->storages) {
      peers->data.push_back(storage ? storage->data() : own.data());
    }
    return peers;
  }

 private:
  struct Extent {
    std::size_t whole = 0;  // 0 for a SharedBlock.
    std::size_t offset = 0;
  };

  void ShareMappings(LocalRanks& local, const Storage& own, DevicePeerBuffers& peers) const {
    Descriptor file;
    Extent mine;
    local.FailTogether([&] {
      if (mapping_ == nullptr) return;
      file = mapping_->Export();
      mine = {mapping_->size(), static_cast<std::size_t>(own.data() - mapping_->data())};
    });
    const std::vector<SocketMessage> all = local.Exchange(BytesOf(mine), file.get());
    local.FailTogether([&] {
      for (int rank = 0; rank < local.size(); ++rank) {
        const auto theirs = all[rank].As<Extent>();
        if (rank == local.rank() || theirs.whole == 0) continue;
        peers.storages[rank] =
            ImportBuffer(device_, all[rank].file, theirs.whole, theirs.offset, own.size());
      }
    });
  }

  const int device_;
  // One of these has the buffer.
  std::shared_ptr<cuda::SharedMapping> mapping_;
  std::unique_ptr<SharedBlock> block_;
};

}  // namespace

std::shared_ptr<SymmetricSource> MakeDeviceSource(int device) {
  cuda::RequireDevice(device);
  return std::make_shared<DeviceSource>(device);
}

}  // namespace paddle_lite::distributed
