#pragma once

#include <sys/uio.h>

#include <cstddef>
#include <memory>
#include <span>

#include "framework/io/read/box.h"
#include "platform/stream.h"

namespace paddle_lite::io {

// Brings stored bytes to the memory of one place. Threads use it at once, each under its own
// number.
class Sink {
 public:
  virtual ~Sink() = default;

  virtual std::size_t most_threads() const = 0;
  // The most that one call may write.
  virtual std::size_t batch_bytes() const = 0;

  // Fills `pieces` from the bytes that follow each other from `offset` on, and uses them up.
  virtual void ReadPieces(std::size_t thread, ByteSource& source, std::size_t offset,
                          std::span<iovec> pieces) = 0;
  virtual void ReadTile(std::size_t thread, ByteSource& source, const Box& tile) = 0;
};

// For `total` bytes on a device, which `stream` uploads. `has_kernel_work` says whether some box
// there is strided, or widens its elements.
std::unique_ptr<Sink> MakeUploader(std::size_t threads, std::size_t total, bool has_kernel_work,
                                   const Stream& stream);

}  // namespace paddle_lite::io
