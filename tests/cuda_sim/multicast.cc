#include "tests/cuda_sim/multicast.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <thread>

#include "tests/cuda_sim/errors.h"

namespace cuda_sim {

struct MulticastObject::Team {
  struct Slot {
    std::atomic<int> device_plus_one;
    std::atomic<bool> bound;
    cudaIpcMemHandle_t memory;
  };

  int devices;
  std::size_t size;
  std::array<Slot, kMaxDevices> slots;
};

MulticastObject::MulticastObject(int devices, std::size_t size)
    : file_(memfd_create("cuda_sim_multicast", MFD_CLOEXEC)) {
  Require(file_ >= 0 && ftruncate(file_, sizeof(Team)) == 0, cudaErrorMemoryAllocation,
          "there is no file to share the object through");
  Map();
  team_->devices = devices;
  team_->size = size;
}

MulticastObject::MulticastObject(int descriptor) : file_(fcntl(descriptor, F_DUPFD_CLOEXEC, 0)) {
  Map();
}

// Memory's files are larger.
bool MulticastObject::IsExported(int descriptor) {
  struct stat file {};
  return fstat(descriptor, &file) == 0 && file.st_size == sizeof(Team);
}

MulticastObject::~MulticastObject() {
  for (int index = 0; index < devices(); ++index) {
    if (bound_here_[index] != 0) team_->slots[index].bound = false;
  }
  munmap(team_, sizeof(Team));
  close(file_);
}

void MulticastObject::Map() {
  void* team = mmap(nullptr, sizeof(Team), PROT_READ | PROT_WRITE, MAP_SHARED, file_, 0);
  Require(team != MAP_FAILED, cudaErrorMemoryAllocation, "the object cannot be mapped");
  team_ = static_cast<Team*>(team);
}

int MulticastObject::Export() const { return dup(file_); }
int MulticastObject::devices() const { return team_->devices; }
std::size_t MulticastObject::size() const { return team_->size; }

void MulticastObject::AddDevice(int device) {
  for (int index = 0; index < devices(); ++index) {
    int there = 0;
    if (team_->slots[index].device_plus_one.compare_exchange_strong(there, device + 1)) return;
    Require(there != device + 1, cudaErrorInvalidValue, "the device has been added already");
  }
  throw Refusal{cudaErrorInvalidValue, "the object has all its devices"};
}

void MulticastObject::AwaitTeam() const {
  while (team_->slots[devices() - 1].device_plus_one == 0) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

int MulticastObject::IndexOf(int device) const {
  for (int index = 0; index < devices(); ++index) {
    if (team_->slots[index].device_plus_one == device + 1) return index;
  }
  return -1;
}

void MulticastObject::Bind(int device, std::uintptr_t address, const SharedFile& file) {
  const int index = IndexOf(device);
  Require(index >= 0 && !team_->slots[index].bound, cudaErrorInvalidValue,
          "the memory's device has not been added, or has bound memory already");
  bound_here_[index] = address;
  team_->slots[index].memory = file.handle();
  team_->slots[index].bound = true;
}

void MulticastObject::Unbind(int device) {
  const int index = IndexOf(device);
  Require(index >= 0 && bound_here_[index] != 0, cudaErrorInvalidValue,
          "this process has bound no memory of that device");
  bound_here_[index] = 0;
  team_->slots[index].bound = false;
}

bool MulticastObject::Binds(std::uintptr_t address) const {
  return std::ranges::count(bound_here_, address) > 0;
}

MulticastObject::Member MulticastObject::MemberAt(int index) {
  const Team::Slot& slot = team_->slots[index];
  if (!slot.bound) return {};
  if (bound_here_[index] != 0) return {.address = bound_here_[index]};
  std::unique_ptr<SharedFile>& file = others_[index];
  try {
    if (file == nullptr || !file->Is(slot.memory)) file = std::make_unique<SharedFile>(slot.memory);
  } catch (const Refusal&) {
    return {};  // Its process has ended.
  }
  return {.file = file.get()};
}

void MulticastObject::ForEachFile(void (SharedFile::*step)()) {
  for (const std::unique_ptr<SharedFile>& file : others_) {
    if (file != nullptr) (*file.*step)();
  }
}

}  // namespace cuda_sim
