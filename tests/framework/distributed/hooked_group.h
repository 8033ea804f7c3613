#pragma once

#include <chrono>
#include <cstdint>
#include <functional>

#include "tests/support/ranks.h"

namespace paddle_lite::test {

// A group of the world's ranks that calls `hook` after each exchange between the hosts, and so in
// the middle of each collective. Device tensors go over IPC.
inline ProcessGroup HookedGroup(const ProcessGroup& world, const std::function<void()>& hook) {
  const ProcessGroup carrier = ProcessGroup::FromEnvironment();
  GroupCallbacks callbacks = {world.rank(), world.size()};
  callbacks.all_gather = [=](void* all, const void* mine, std::size_t bytes) {
    const auto count = static_cast<std::int64_t>(bytes);
    carrier.AllGather(Wrap(all, {count * carrier.size()}, DType::kUInt8, kCpu),
                      Wrap(const_cast<void*>(mine), {count}, DType::kUInt8, kCpu));
    hook();
  };
  return ProcessGroup::FromCallbacks(
      callbacks, {.timeout = std::chrono::seconds(60), .backend = CollectiveBackend::kCallbacks});
}

}  // namespace paddle_lite::test
