#include "framework/distributed/cuda_ipc/shared_block.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>

#include "framework/distributed/local/share_memory.h"
#include "framework/kernels/cuda/collective.h"
#include "platform/base/fail.h"
#include "platform/cuda/ipc.h"
#include "platform/cuda/runtime.h"
#include "platform/streams/postponed_free.h"

namespace paddle_lite::distributed {
namespace {

using kernels::gpu::kMaxRanks;

// What a rank tells the others about its block.
struct Offer {
  cuda::IpcHandle handle;
  std::size_t offset;
  pid_t process;
};

// Beside each lent block, in shared memory: which ranks are done with it.
using Returns = std::array<std::atomic<bool>, kMaxRanks>;

// This rank's right to map another's block.
struct Borrowing final : PostponedFree {
  Borrowing(SharedSegment segment, int own_rank, int own_device)
      : returns(std::move(segment)), rank(own_rank), device(own_device) {}
  ~Borrowing() override {
    if (cuda::IsGone()) return;  // The end of the process that has the mapping returns it.
    if (base != nullptr) cuda::CloseImport(device, base);
    returns.As<Returns>()[rank] = true;
  }

  const SharedSegment returns;
  const int rank;
  const int device;
  void* base = nullptr;
};

struct Loan {
  // A rank that has dropped the group may still hold a view, so only the end of its process counts.
  bool IsOver() const {
    for (std::size_t rank = 0; rank < processes.size(); ++rank) {
      if (returns.As<Returns>()[rank]) continue;
      if (kill(processes[rank], 0) == 0 || errno != ESRCH) return false;
    }
    return true;
  }

  SharedSegment returns;
  std::vector<pid_t> processes;
};

void Postpone(Borrowing* borrowing) { PostponedFree::Add(std::unique_ptr<Borrowing>(borrowing)); }

}  // namespace

struct SharedBlock::Memory final : PostponedFree {
  explicit Memory(int own_device) : device(own_device) {}
  ~Memory() override {
    if (base != nullptr) cuda::Free(device, base);
  }

  bool IsInUse() const noexcept override { return !std::ranges::all_of(loans, &Loan::IsOver); }

  const int device;
  void* base = nullptr;
  std::vector<std::shared_ptr<const Loan>> loans;
};

SharedBlock::SharedBlock(int device) : memory_(std::make_unique<Memory>(device)) {}

std::unique_ptr<SharedBlock> SharedBlock::TryMake(int device, std::size_t bytes) {
  if (!IsWaitingForRanks()) PostponedFree::RunAll();
  std::unique_ptr<SharedBlock> block(new SharedBlock(device));
  void*& base = block->memory_->base;
  const std::size_t whole = RoundUp(bytes, cuda::kIpcGranule);
  base = cuda::Malloc(device, whole);
  if (base == nullptr && PostponedFree::RunAll()) base = cuda::Malloc(device, whole);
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

SharedBlock::~SharedBlock() { PostponedFree::Add(std::move(memory_)); }

std::byte* SharedBlock::data() const { return static_cast<std::byte*>(memory_->base); }

std::vector<std::shared_ptr<Storage>> SharedBlock::Share(LocalRanks& local, std::byte* start,
                                                         std::size_t bytes) {
  const int device = memory_->device;
  Offer mine = {{}, static_cast<std::size_t>(start - data()), getpid()};
  local.FailTogether([&] { mine.handle = cuda::Export(device, data()); });

  std::vector<SharedSegment> segments = ShareSegments(local, sizeof(Returns));
  const auto loan = std::make_shared<Loan>(Loan{std::move(segments[local.rank()]), {}});
  loan->returns.As<Returns>()[local.rank()] = true;
  std::vector<std::shared_ptr<Borrowing>> borrowings(local.size());
  for (int rank = 0; rank < local.size(); ++rank) {
    if (rank == local.rank()) continue;
    borrowings[rank].reset(new Borrowing(std::move(segments[rank]), local.rank(), device),
                           Postpone);
  }

  std::vector<Offer> offers;
  for (const SocketMessage& message : local.Exchange(BytesOf(mine))) {
    offers.push_back(message.As<Offer>());
    loan->processes.push_back(offers.back().process);
  }
  {
    const std::lock_guard lock(mutex_);
    std::erase_if(memory_->loans, [](const auto& earlier) { return earlier->IsOver(); });
    memory_->loans.push_back(loan);
  }

  std::vector<std::shared_ptr<Storage>> storages(local.size());
  local.FailTogether([&] {
    for (int rank = 0; rank < local.size(); ++rank) {
      std::shared_ptr<Borrowing> borrowing = borrowings[rank];
      if (borrowing == nullptr) continue;
      borrowing->base = cuda::Import(device, offers[rank].handle);
      std::byte* theirs = static_cast<std::byte*>(borrowing->base) + offers[rank].offset;
      storages[rank] = std::make_shared<Storage>(CUDAPlace(device), theirs, bytes,
                                                 [borrowing]() mutable { borrowing.reset(); });
    }
  });
  return storages;
}

}  // namespace paddle_lite::distributed
