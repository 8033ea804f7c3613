#include "tests/cuda_sim/nccl/shared_communicator.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstring>
#include <stdexcept>
#include <thread>

namespace cuda_sim {
namespace {

constexpr std::size_t kSlotBytes = 1 << 20;
constexpr std::size_t kOutboxBytes = 256 << 10;

struct Outbox {
  std::atomic<std::size_t>
      message_bytes;  // Of the message whose piece it has, or 0 if it is empty.
  std::array<std::byte, kOutboxBytes> piece;
};

}  // namespace

struct SharedCommunicator::Shared {
  struct Rank {
    std::array<char, 68> host;
    int device;
    std::atomic<std::uint64_t> steps;  // Joining is the first.
    std::atomic<bool> aborted;
    std::atomic<bool> left;
    std::array<std::byte, kSlotBytes> slot;
    std::array<Outbox, kMaxRanks> outboxes;  // By receiver.
  };
  std::array<Rank, kMaxRanks> ranks;
};

std::string SharedCommunicator::Create() {
  // It stays open, since nothing says when the last rank has come.
  const int file = memfd_create("nccl_sim", MFD_CLOEXEC);
  if (file < 0 || ftruncate(file, sizeof(Shared)) != 0) throw std::runtime_error("no memory file");
  return "/proc/" + std::to_string(getpid()) + "/fd/" + std::to_string(file);
}

SharedCommunicator::SharedCommunicator(const std::string& path, int own_rank, int ranks, int device)
    : rank(own_rank), size(ranks) {
  const int file = open(path.c_str(), O_RDWR | O_CLOEXEC);
  if (file < 0) throw std::runtime_error("the process that made the id cannot be reached");
  void* const memory = mmap(nullptr, sizeof(Shared), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  close(file);
  if (memory == MAP_FAILED) throw std::runtime_error("mmap failed");
  shared_ = static_cast<Shared*>(memory);
  Shared::Rank& mine = shared_->ranks[rank];
  gethostname(mine.host.data(), mine.host.size());
  mine.device = device;
}

SharedCommunicator::~SharedCommunicator() { munmap(shared_, sizeof(Shared)); }

void SharedCommunicator::Join() { shared_->ranks[rank].steps = 1; }

SharedCommunicator::State SharedCommunicator::state() const {
  const auto& ranks = shared_->ranks;
  for (int a = 0; a < size; ++a) {
    if (ranks[a].steps == 0) return State::kJoining;
    for (int b = 0; b < a; ++b) {
      if (ranks[a].host == ranks[b].host && ranks[a].device == ranks[b].device) {
        return State::kSharedDevice;
      }
    }
  }
  // A rank that aborts harms only those that still need it.
  for (int peer = 0; peer < size; ++peer) {
    if (ranks[peer].aborted && ranks[peer].steps < ranks[rank].steps) return State::kPeerAborted;
  }
  return State::kReady;
}

std::vector<std::byte> SharedCommunicator::Gather(const std::vector<std::byte>& mine) {
  std::vector<std::byte> all(mine.size() * size);
  for (std::size_t done = 0; done < mine.size(); done += kSlotBytes) {
    const std::size_t bytes = std::min(kSlotBytes, mine.size() - done);
    if (aborted_) return {};
    std::memcpy(shared_->ranks[rank].slot.data(), &mine[done], bytes);
    if (!Barrier()) return {};
    for (int peer = 0; peer < size; ++peer) {
      std::memcpy(&all[peer * mine.size() + done], shared_->ranks[peer].slot.data(), bytes);
    }
    if (!Barrier()) return {};
  }
  return all;
}

void SharedCommunicator::Exchange(std::vector<Message>& messages) {
  std::vector<std::size_t> done(messages.size());
  for (bool finished = false; !finished && !aborted_;) {
    finished = true;
    for (std::size_t i = 0; i < messages.size(); ++i) {
      auto& [peer, sent, bytes] = messages[i];
      const std::size_t piece = std::min(kOutboxBytes, bytes.size() - done[i]);
      if (piece == 0) continue;
      finished = false;
      Outbox& outbox = shared_->ranks[sent ? rank : peer].outboxes[sent ? peer : rank];
      if (outbox.message_bytes != (sent ? 0 : bytes.size())) continue;
      if (sent) {
        std::memcpy(outbox.piece.data(), &bytes[done[i]], piece);
      } else {
        std::memcpy(&bytes[done[i]], outbox.piece.data(), piece);
      }
      outbox.message_bytes = sent ? bytes.size() : 0;
      done[i] += piece;
    }
    std::this_thread::sleep_for(std::chrono::microseconds(50));
  }
}

void SharedCommunicator::Abort() {
  aborted_ = true;
  shared_->ranks[rank].aborted = true;
}

void SharedCommunicator::Leave() {
  Shared::Rank& mine = shared_->ranks[rank];
  mine.left = true;
  for (int peer = 0; peer < size; ++peer) {
    const Shared::Rank& other = shared_->ranks[peer];
    while (other.steps > 0 && other.host == mine.host && !other.left) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  }
}

bool SharedCommunicator::Barrier() {
  const std::uint64_t step = ++shared_->ranks[rank].steps;
  for (int peer = 0; peer < size; ++peer) {
    while (shared_->ranks[peer].steps < step) {
      if (aborted_) return false;
      std::this_thread::sleep_for(std::chrono::microseconds(50));
    }
  }
  return true;
}

}  // namespace cuda_sim
