#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "../../platform/export.h"
#include "offloader.h"

namespace paddle_lite {

struct PrefetchOptions {
  // Where the copies run. By default, a new stream of the layers' home.
  std::optional<Stream> stream = std::nullopt;
};

// Walks through offloaded layers, bringing each home in turn while the next ones upload.
//
//   Prefetcher walk(states, {"layer 0", "layer 1"}, budget);
//   while (const auto layer = walk.Next()) x = Matmul(x, weights[*layer]);
//
// Offloader's rules for pointers and threads apply to each call of Next.
class PADDLE_LITE_API Prefetcher {
 public:
  // `layers` are kinds with one home, in the order of the walk, and may repeat. It asks the pool
  // there for at most `budget` bytes, now, as slots the size of the largest layer. Copies overlap
  // work from two slots on. Throws if there is no room for one. It keeps the kinds' present
  // tensors alive, and does not see later ones.
  Prefetcher(const Offloader& offloader, const std::vector<std::string>& layers, std::size_t budget,
             const PrefetchOptions& options = {});
  Prefetcher(Prefetcher&& other) noexcept;
  Prefetcher& operator=(Prefetcher&& other) noexcept;
  // Offloads the layers that it still has at home.
  ~Prefetcher();

  // Offloads the layer that it gave last, starts the uploads that now fit, and gives the position
  // of the next layer, whose tensors can be used on any stream. After the last it gives nothing,
  // all are offloaded, and another call starts again. With pinned layers the host does not wait.
  // If it throws, every tensor is intact and the call can be repeated.
  std::optional<std::size_t> Next();
  // Offloads the layers that it has at home, so that Next starts again. Without this, a loop that
  // was left early resumes where it stopped.
  void Reset();

 private:
  class Walk;

  Walk& walk();

  std::unique_ptr<Walk> walk_;
};

}  // namespace paddle_lite
