// Reading for a caller that has its own threads, and comes back for the same bytes again and again.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <random>
#include <vector>

#include "framework/io/checkpoint/checkpoint.h"
#include "framework/io/file/direct_file.h"
#include "framework/io/read/file_range.h"
#include "framework/io/read/sink.h"
#include "platform/stream.h"

namespace paddle_lite::io {

// Appends `range` as pieces of about 8 MiB, which different threads may read. Encoded bytes stay
// one piece.
void CutIntoPieces(FileRange range, std::vector<FileRange>& pieces);

// One thread's reader, which keeps its buffers. It leaves the page cache as it finds it: a piece
// that is not there is read directly, or else dropped afterwards.
class PieceReader {
 public:
  // The destinations are at the stream's place, and ready in its order.
  PieceReader(const Checkpoint& checkpoint, const Stream& stream, unsigned seed)
      : checkpoint_(checkpoint), stream_(stream), random_(seed) {}

  // To the host, whatever the stream's place is.
  void Read(const FileRange& piece) { Serve(piece, nullptr); }
  // To the stream's device. Copies may be in flight afterwards, also if it throws.
  void Upload(const FileRange& piece);

 private:
  // What the last probes found, and the bytes of which file it still speaks for.
  struct Probed {
    std::size_t file = 0;
    std::size_t begin = 0;
    std::size_t end = 0;
    std::optional<std::size_t> cold_byte = std::nullopt;
  };

  void Serve(const FileRange& piece, Sink* uploader);
  void ServePlain(const InputFile& file, const FileRange& piece, Sink* uploader);
  // Among the `spanned` bytes of the piece, or near them.
  std::optional<std::size_t> ColdByteNear(const InputFile& file, const FileRange& piece,
                                          std::size_t spanned);
  std::optional<std::size_t> ProbeAtRandom(const InputFile& file, std::size_t offset,
                                           std::size_t bytes);

  const Checkpoint& checkpoint_;
  const Stream stream_;
  std::minstd_rand random_;
  Probed probed_;
  std::optional<DirectBuffer> buffer_;
  std::unique_ptr<Sink> uploader_;
};

}  // namespace paddle_lite::io
