#pragma once

#include <condition_variable>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <tuple>
#include <utility>

namespace paddle_lite::distributed {

class Group;

// What a group's Send and Recv calls share. Thread-safe.
class MessageState {
 public:
  // Waits until no other thread has a turn with the same sender, receiver and tag.
  class Turn {
   public:
    Turn(MessageState& state, int from, int to, int tag) : state_(state), key_(from, to, tag) {
      std::unique_lock lock(state_.mutex_);
      state_.turn_ended_.wait(lock, [&] { return state_.turns_.insert(key_).second; });
    }
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn() {
      const std::lock_guard lock(state_.mutex_);
      state_.turns_.erase(key_);
      state_.turn_ended_.notify_all();
    }

   private:
    MessageState& state_;
    const std::tuple<int, int, int> key_;
  };

  // The group that carries device tensors from one rank to another, or null before the first. Use
  // it during a turn with kDevicePairTag.
  static constexpr int kDevicePairTag = -1;
  std::shared_ptr<Group>& device_pair(int from, int to) {
    const std::lock_guard lock(mutex_);
    return device_pairs_[{from, to}];
  }

 private:
  std::mutex mutex_;
  std::condition_variable turn_ended_;
  std::set<std::tuple<int, int, int>> turns_;
  std::map<std::pair<int, int>, std::shared_ptr<Group>> device_pairs_;
};

}  // namespace paddle_lite::distributed
