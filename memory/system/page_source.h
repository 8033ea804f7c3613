#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "platform/internal.h"

namespace paddle_lite::memory {

// Where a pool gets addresses, and apart from them the memory behind them. The pool makes one call
// at a time. A call that finds no room returns null or false, and throws for any other failure.
class PageSource {
 public:
  virtual ~PageSource() = default;

  // Nothing if the source works, or else a sentence on why not. It comes before the other calls.
  virtual std::optional<std::string> SetUp() { return std::nullopt; }

  // A range starts on a huge page and a granule, and its size is a multiple of both.
  virtual std::byte* Reserve(std::size_t bytes) = 0;
  virtual bool Map(Region region) = 0;
  // On a device, `region` is exactly what one Map got. False if the memory stays.
  virtual bool Unmap(Region region) noexcept = 0;
  // A whole range with nothing mapped.
  virtual void Release(Region range) noexcept = 0;

  // The addresses and sizes of mappings are multiples of this.
  virtual std::size_t granule() const = 0;
  // The most that it could ever map.
  virtual std::size_t capacity() const { return SIZE_MAX; }
  // Whether Map could now wait for work that waits for this process.
  virtual bool MayDeadlock() const { return false; }
  // Opens `mappings`, and all later ones, to another device. False where the hardware cannot.
  virtual bool GrantAccess(int /*peer*/, std::span<const Region> /*mappings*/) { return false; }
  // A sentence on why Reserve or Map found no room.
  virtual std::string ExplainRefusal() const;
};

// Pages that start as zeros, huge where the kernel allows.
std::unique_ptr<PageSource> MakeCpuPages();
// Handles of CUDA's virtual memory API.
std::unique_ptr<PageSource> MakeDevicePages(int device);

}  // namespace paddle_lite::memory
