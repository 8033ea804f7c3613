#include "framework/distributed/local/share_memory.h"

namespace paddle_lite::distributed {

std::vector<SharedSegment> ShareSegments(LocalRanks& local, std::size_t bytes) {
  Descriptor file;
  local.FailTogether([&] { file = MakeMemoryFile(bytes); });
  return MapAll(local, file.get(), bytes);
}

std::vector<SharedSegment> MapAll(LocalRanks& local, int file, std::size_t bytes) {
  const std::vector<SocketMessage> all = local.Exchange("", file);
  std::vector<SharedSegment> segments;
  local.FailTogether([&] {
    segments.reserve(all.size());
    for (const SocketMessage& message : all) segments.emplace_back(message.file.get(), bytes);
  });
  return segments;
}

}  // namespace paddle_lite::distributed
