#include "framework/distributed/cuda_ipc/shared_block.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>

#include "framework/distributed/local/share_memory.h"
#include "framework/kernels/internal.h"
#include "platform/internal.h"

namespace paddle_lite::distributed {
namespace {

using kernels::gpu::kMaxRanks;

constexpr std::size_t kNoBlock = SIZE_MAX;

// What a rank tells the others about its block.
struct BlockHandle {
  cuda::IpcHandle handle;
  std::size_t offset;  // Or kNoBlock.
  pid_t process;
};

// Beside each exported block, in shared memory: which ranks are done with it.
using ClosedByRank = std::array<std::atomic<bool>, kMaxRanks>;

// This rank's right to map another's block.
struct BlockImport final : PostponedCudaFree {
  BlockImport(SharedSegment segment, int own_rank, int own_device)
      : closed_by(std::move(segment)), rank(own_rank), device(own_device) {}
  ~BlockImport() override {
    if (cuda::IsGone()) return;  // The end of the process that has the mapping closes it.
    if (base != nullptr) cuda::CloseImport(device, base);
    closed_by.As<ClosedByRank>()[rank] = true;
  }

  const SharedSegment closed_by;
  const int rank;
  const int device;
  void* base = nullptr;
};

struct BlockExport {
  // A rank that has dropped the group may still hold a view, so only the end of its process counts.
  bool IsOver() const {
    for (std::size_t rank = 0; rank < processes.size(); ++rank) {
      if (closed_by.As<ClosedByRank>()[rank]) continue;
      if (kill(processes[rank], 0) == 0 || errno != ESRCH) return false;
    }
    return true;
  }

  SharedSegment closed_by;
  std::vector<pid_t> processes;
};

void Postpone(BlockImport* imported) {
  PostponedCudaFree::Add(std::unique_ptr<BlockImport>(imported));
}

}  // namespace

struct SharedBlock::Memory final : PostponedCudaFree {
  explicit Memory(int own_device) : device(own_device) {}
  ~Memory() override {
    if (base != nullptr) cuda::Free(device, base);
  }

  bool IsInUse() const noexcept override {
    return !std::ranges::all_of(exports, &BlockExport::IsOver);
  }

  const int device;
  void* base = nullptr;
  std::vector<std::shared_ptr<const BlockExport>> exports;
};

SharedBlock::SharedBlock(int device) : memory_(std::make_unique<Memory>(device)) {}

std::unique_ptr<SharedBlock> SharedBlock::TryMake(int device, std::size_t bytes) {
  if (!IsWaitingForRanks()) PostponedCudaFree::RunAll();
  std::unique_ptr<SharedBlock> block(new SharedBlock(device));
  void*& base = block->memory_->base;
  const std::size_t whole = RoundUp(bytes, cuda::kIpcGranule);
  base = cuda::Malloc(device, whole);
  if (base == nullptr && PostponedCudaFree::RunAll()) base = cuda::Malloc(device, whole);
  if (base == nullptr) return nullptr;
  return block;
}

std::unique_ptr<SharedBlock> SharedBlock::Make(int device, std::size_t bytes) {
  std::unique_ptr<SharedBlock> block = TryMake(device, bytes);
  if (block == nullptr) {
    Fail(ErrorCode::kResourceExhausted, "A group needs ",
         FormatBytes(RoundUp(bytes, cuda::kIpcGranule)), " on cuda:", device,
         " outside the pool, and the device has ", FormatBytes(cuda::FreeMemory(device)),
         " free. Call memory::Release, or lower the pool's limit.");
  }
  return block;
}

SharedBlock::~SharedBlock() { PostponedCudaFree::Add(std::move(memory_)); }

std::byte* SharedBlock::data() const { return static_cast<std::byte*>(memory_->base); }

std::vector<std::shared_ptr<Storage>> SharedBlock::Share(LocalRanks& local, int device,
                                                         SharedBlock* own, std::byte* start,
                                                         std::size_t bytes) {
  BlockHandle mine = {{}, kNoBlock, getpid()};
  local.FailTogether([&] {
    if (own == nullptr) return;
    mine.handle = cuda::Export(device, own->data());
    mine.offset = start - own->data();
  });

  std::vector<SharedSegment> segments = ShareSegments(local, sizeof(ClosedByRank));
  const auto exported =
      std::make_shared<BlockExport>(BlockExport{std::move(segments[local.rank()]), {}});
  exported->closed_by.As<ClosedByRank>()[local.rank()] = true;
  std::vector<std::shared_ptr<BlockImport>> imports(local.size());
  for (int rank = 0; rank < local.size(); ++rank) {
    if (rank == local.rank()) continue;
    imports[rank].reset(new BlockImport(std::move(segments[rank]), local.rank(), device), Postpone);
  }

  std::vector<BlockHandle> handles;
  for (const SocketMessage& message : local.Exchange(BytesOf(mine))) {
    handles.push_back(message.As<BlockHandle>());
    exported->processes.push_back(handles.back().process);
  }
  if (own != nullptr) {
    const std::lock_guard lock(own->mutex_);
    std::erase_if(own->memory_->exports, [](const auto& earlier) { return earlier->IsOver(); });
    own->memory_->exports.push_back(exported);
  }

  std::vector<std::shared_ptr<Storage>> storages(local.size());
  local.FailTogether([&] {
    for (int rank = 0; rank < local.size(); ++rank) {
      std::shared_ptr<BlockImport> imported = imports[rank];
      if (imported == nullptr || handles[rank].offset == kNoBlock) continue;
      imported->base = cuda::Import(device, handles[rank].handle);
      std::byte* theirs = static_cast<std::byte*>(imported->base) + handles[rank].offset;
      storages[rank] = std::make_shared<Storage>(CUDAPlace(device), theirs, bytes,
                                                 [imported]() mutable { imported.reset(); });
    }
  });
  return storages;
}

}  // namespace paddle_lite::distributed
