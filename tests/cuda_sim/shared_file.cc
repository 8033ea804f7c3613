#include "tests/cuda_sim/shared_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <random>
#include <string>
#include <utility>

#include "tests/cuda_sim/errors.h"

namespace cuda_sim {
namespace {

constexpr std::uint64_t kGarbageWord = 0x0101010101010101U * kGarbage;

std::string NameOf(std::uint64_t key) { return "cuda_sim_ipc_" + std::to_string(key); }

// Calls `changed` with each index at which `a` XOR `mask` differs from `b`. Other bytes of the
// same word may be another process's to write, so they are left alone.
template <typename Changed>
void ForEachDifference(const std::uint8_t* a, std::uint64_t mask, const std::uint8_t* b,
                       std::size_t size, Changed changed) {
  for (std::size_t at = 0; at < size; at += 8) {
    std::uint64_t words[2];
    std::memcpy(&words[0], a + at, 8);
    std::memcpy(&words[1], b + at, 8);
    const std::uint64_t first = words[0] ^ mask;
    if (first == words[1]) continue;
    for (std::size_t i = 0; i < 8 && at + i < size; ++i) {
      const auto byte = static_cast<std::uint8_t>(first >> 8 * i);
      if (byte != b[at + i]) changed(at + i, byte);
    }
  }
}

}  // namespace

SharedFile::SharedFile(std::size_t size, Copy copy) : copy_(std::move(copy)) {
  std::random_device random;
  const std::uint64_t key = std::uint64_t{random()} << 32 | random();
  file_ = memfd_create(NameOf(key).c_str(), MFD_CLOEXEC);
  identity_ = {key, size, getpid(), file_};
  Require(file_ >= 0 && ftruncate(file_, static_cast<off_t>(FileSize())) == 0,
          cudaErrorMemoryAllocation, "there is no file to share the memory through");
  Map();
}

SharedFile::SharedFile(const cudaIpcMemHandle_t& handle) {
  std::memcpy(&identity_, &handle, sizeof(identity_));
  Require(identity_.process != getpid(), cudaErrorDeviceUninitialized,
          "a process may not open its own handle");
  const std::string path =
      "/proc/" + std::to_string(identity_.process) + "/fd/" + std::to_string(identity_.descriptor);
  char target[128] = {};
  if (readlink(path.c_str(), target, sizeof(target) - 1) > 0 &&
      std::strstr(target, NameOf(identity_.key).c_str()) != nullptr) {
    file_ = open(path.c_str(), O_RDWR | O_CLOEXEC);
  }
  Require(file_ >= 0, cudaErrorInvalidValue, "the handle names no live allocation");
  // This kind of lock ends with its process, and no child inherits it.
  struct flock lock = {.l_type = F_RDLCK, .l_whence = SEEK_SET};
  fcntl(file_, F_SETLK, &lock);
  Map();
}

SharedFile::SharedFile(int descriptor) {
  struct stat file {};
  const bool found = fstat(descriptor, &file) == 0 && file.st_size > 8;
  identity_.size = found ? (file.st_size - 8) / (8 + kChunk) * kChunk : 0;
  Require(size() > 0 && std::cmp_equal(FileSize(), file.st_size), cudaErrorInvalidValue,
          "the descriptor is not an exported handle");
  file_ = fcntl(descriptor, F_DUPFD_CLOEXEC, 0);
  Map();
}

SharedFile::~SharedFile() {
  munmap(settled_, FileSize());
  munmap(known_, chunks() * kChunk);
  close(file_);
}

std::size_t SharedFile::FileSize() const { return (1 + chunks()) * 8 + chunks() * kChunk; }

void SharedFile::Map() {
  constexpr int kAccess = PROT_READ | PROT_WRITE;
  void* file = mmap(nullptr, FileSize(), kAccess, MAP_SHARED | MAP_NORESERVE, file_, 0);
  void* known =
      mmap(nullptr, chunks() * kChunk, kAccess, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  Require(file != MAP_FAILED && known != MAP_FAILED, cudaErrorMemoryAllocation,
          "there is no address space for the shared memory");
  settled_ = static_cast<std::uint64_t*>(file);
  versions_ = settled_ + 1;
  common_ = reinterpret_cast<std::uint8_t*>(versions_ + chunks());
  known_ = static_cast<std::uint8_t*>(known);
  seen_versions_.resize(chunks());
}

cudaIpcMemHandle_t SharedFile::handle() const {
  cudaIpcMemHandle_t handle = {};
  std::memcpy(&handle, &identity_, sizeof(identity_));
  return handle;
}

int SharedFile::Export() const { return dup(file_); }

bool SharedFile::Is(const cudaIpcMemHandle_t& handle) const {
  return std::memcmp(&handle, &identity_, sizeof(identity_)) == 0;
}

bool SharedFile::IsImported() const {
  struct flock lock = {.l_type = F_WRLCK, .l_whence = SEEK_SET};
  return fcntl(file_, F_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

void SharedFile::NoteUse(std::size_t offset, std::size_t size) {
  for (std::size_t chunk = offset / kChunk; chunk * kChunk < offset + size; ++chunk) {
    used_.insert(chunk);
  }
}

void SharedFile::Release() {
  for (const auto& [offset, word] : unreleased_) Store(offset, sizeof(word), word);
  unreleased_.clear();
  for (const std::size_t chunk : used_) {
    const std::size_t begin = chunk * kChunk;
    const std::size_t bytes = std::min(kChunk, size() - begin);
    std::uint8_t* common = common_ + begin;
    std::uint8_t* known = known_ + begin;
    bool wrote = false;
    ForEachDifference(reinterpret_cast<std::uint8_t*>(copy_(begin, bytes)), kGarbageWord, known,
                      bytes, [&](std::size_t at, std::uint8_t byte) {
                        common[at] = known[at] = byte;
                        wrote = true;
                      });
    if (!wrote) continue;
    if (std::atomic_ref(versions_[chunk])++ == seen_versions_[chunk]) ++seen_versions_[chunk];
    unsettled_ = true;
  }
  used_.clear();
}

void SharedFile::Acquire() {
  if (copy_ == nullptr) return;
  for (std::size_t chunk = 0; chunk < chunks(); ++chunk) {
    const std::uint64_t version = std::atomic_ref(versions_[chunk]);
    if (std::exchange(seen_versions_[chunk], version) == version) continue;
    const std::size_t begin = chunk * kChunk;
    const std::size_t bytes = std::min(kChunk, size() - begin);
    std::byte* copy = copy_(begin, bytes);
    std::uint8_t* known = known_ + begin;
    ForEachDifference(common_ + begin, 0, known, bytes, [&](std::size_t at, std::uint8_t byte) {
      known[at] = byte;
      copy[at] = static_cast<std::byte>(byte ^ kGarbage);
    });
  }
}

void SharedFile::Settle() {
  Release();
  if (!std::exchange(unsettled_, false)) return;
  // Its own settling gives this process nothing of the others'.
  if (std::atomic_ref(*settled_)++ == seen_settled_) ++seen_settled_;
}

void SharedFile::AcquireIfSettled() {
  const std::uint64_t settled = std::atomic_ref(*settled_);
  if (std::exchange(seen_settled_, settled) != settled) Acquire();
}

std::uint64_t SharedFile::Load(std::size_t offset, std::size_t size) const {
  const std::uint64_t word =
      std::atomic_ref(*reinterpret_cast<std::uint64_t*>(common_ + offset / 8 * 8)) ^ kGarbageWord;
  return word >> offset % 8 * 8 & ~std::uint64_t{0} >> (64 - 8 * size);
}

void SharedFile::Store(std::size_t offset, std::size_t size, std::uint64_t value) {
  const std::atomic_ref word(*reinterpret_cast<std::uint64_t*>(common_ + offset / 8 * 8));
  const std::uint64_t mask = ~std::uint64_t{0} >> (64 - 8 * size) << offset % 8 * 8;
  const std::uint64_t bits = (value ^ kGarbageWord) << offset % 8 * 8 & mask;
  for (std::uint64_t old = word; !word.compare_exchange_weak(old, (old & ~mask) | bits);) {
  }
  ++std::atomic_ref(versions_[offset / kChunk]);
  unsettled_ = true;
}

}  // namespace cuda_sim
