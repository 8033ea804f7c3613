#include "framework/io/read/read_ranges.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <climits>
#include <optional>
#include <thread>
#include <vector>

#include "framework/kernels/cuda/kernels.h"
#include "memory/copy.h"
#include "memory/pools.h"
#include "memory/transfer/staging_buffer.h"
#include "platform/base/bytes.h"
#include "platform/os/parallel.h"
#include "platform/streams/stream_access.h"

namespace paddle_lite::io {
namespace {

constexpr std::size_t kMostOpenFiles = 16;
// A multiple of the huge page, so that two threads seldom fault the same one.
constexpr std::size_t kHostBatch = 4 * kMiB;
// With two slots a lane, a stage takes at most 64 MiB.
constexpr std::size_t kLargestSlot = 4 * kMiB;
constexpr std::size_t kMostDeviceLanes = 8;
// Less is not worth waking a thread for.
constexpr std::size_t kLeastLane = 512 * kKiB;

// What a thread reads at once: pieces of plain ranges that follow each other in one file, and so
// share a system call, or one piece of a gathered range.
struct Batch {
  const InputFile* file = nullptr;
  std::size_t offset = 0;
  std::size_t bytes = 0;
  std::vector<iovec> pieces = {};  // Their destinations.
  const FileRange* gathered = nullptr;

  // All the pieces, end to end.
  void Read(std::byte* buffer) const {
    if (gathered != nullptr) {
      ReadAs(gathered->gather->to, buffer);
    } else {
      file->Read(offset, buffer, bytes);
    }
  }

  // These two are for a gathered batch.
  std::size_t elements() const { return bytes / SizeOf(gathered->gather->to); }
  void ReadAs(DType dtype, std::byte* buffer) const {
    Gather gather = *gathered->gather;
    const std::size_t first =
        (Address(pieces[0].iov_base) - Address(gathered->destination)) / SizeOf(gather.to);
    gather.to = dtype;
    ReadGathered(*file, gathered->offset, gather, first, elements(), buffer);
  }
};

bool Widens(const FileRange& range) {
  return range.gather && SizeOf(range.gather->from) < SizeOf(range.gather->to);
}

// Cuts the ranges into batches of at most `batch_bytes`, and shares those among `lanes` threads.
class Batcher {
 public:
  using Consumer = FunctionRef<void(std::size_t lane, Batch& batch)>;

  Batcher(std::span<const FileVersion> files, std::span<const FileRange> ranges,
          FunctionRef<void(std::size_t)> progress)
      : files_(files), ranges_(ranges), progress_(progress) {}

  bool widens() const { return std::any_of(ranges_.begin(), ranges_.end(), Widens); }

  void Run(std::size_t lanes, std::size_t batch_bytes, Consumer consume) {
    while (!ranges_.empty()) {
      std::vector<InputFile> open;
      std::vector<Batch> batches = OpenNextFiles(batch_bytes, open);
      Share(batches, lanes, consume);
      for (const InputFile& file : open) file.CheckUnchanged();
    }
  }

 private:
  std::vector<Batch> OpenNextFiles(std::size_t batch_bytes, std::vector<InputFile>& open) {
    open.reserve(kMostOpenFiles);  // Batches point into it.
    std::vector<Batch> batches;
    while (!ranges_.empty() && open.size() < kMostOpenFiles) {
      const std::size_t file = ranges_.front().file;
      open.emplace_back(files_[file]);
      for (; !ranges_.empty() && ranges_.front().file == file; ranges_ = ranges_.subspan(1)) {
        Cut(open.back(), ranges_.front(), batch_bytes, batches);
      }
    }
    return batches;
  }

  static void Cut(const InputFile& file, const FileRange& range, std::size_t batch_bytes,
                  std::vector<Batch>& batches) {
    for (std::size_t at = 0; at < range.bytes;) {
      std::byte* const destination = range.destination + at;
      const std::size_t bytes =
          std::min(range.bytes - at, batch_bytes - Address(destination) % batch_bytes);
      const Batch* last = batches.empty() ? nullptr : &batches.back();
      if (range.gather) {
        batches.push_back({.file = &file, .gathered = &range});
      } else if (last == nullptr || last->file != &file || last->gathered != nullptr ||
                 last->offset + last->bytes != range.offset + at ||
                 last->bytes + bytes > batch_bytes || last->pieces.size() == IOV_MAX) {
        batches.push_back({&file, range.offset + at});
      }
      batches.back().pieces.push_back({destination, bytes});
      batches.back().bytes += bytes;
      at += bytes;
    }
  }

  // In file order, which keeps a cold disk reading ahead.
  void Share(std::vector<Batch>& batches, std::size_t lanes, Consumer consume) {
    const std::thread::id caller = std::this_thread::get_id();
    std::atomic<std::size_t> next = 0;
    ParallelFor(std::min(lanes, batches.size()), [&](std::size_t lane) {
      try {
        for (std::size_t i = next++; i < batches.size(); i = next++) {
          consume(lane, batches[i]);
          done_ += batches[i].bytes;
          if (std::this_thread::get_id() == caller) progress_(done_);
        }
      } catch (...) {
        next = batches.size();
        throw;
      }
    });
  }

  std::span<const FileVersion> files_;
  std::span<const FileRange> ranges_;  // Those not yet batched.
  FunctionRef<void(std::size_t)> progress_;
  std::atomic<std::size_t> done_ = 0;
};

// Device memory where narrow data waits for its cast, if there is room to spare.
std::optional<memory::Allocation> TryLanding(std::size_t bytes, const Stream& stream) {
  const memory::Stats stats = memory::GetStats(stream.place());
  if (stats.allocated + bytes > stats.limit) return std::nullopt;
  try {
    return memory::Alloc(stream.place(), bytes, stream);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kResourceExhausted) throw;
    return std::nullopt;
  }
}

// Sends a batch in the file's dtype, and casts it on the device.
void UploadAndWiden(const Batch& batch, memory::Stage& stage, std::size_t slot, void* landing,
                    const Stream& stream) {
  const Gather& gather = *batch.gathered->gather;
  batch.ReadAs(gather.from, stage.Acquire(slot));
  stage.Upload(slot, stream.place(), landing, batch.elements() * SizeOf(gather.from));
  const std::array dims = {static_cast<std::int64_t>(batch.elements())};
  const std::array strides = {std::int64_t{1}};
  kernels::gpu::Copy(kernels::PlanCopy(dims, {batch.pieces[0].iov_base, gather.to, strides},
                                       {landing, gather.from, strides}),
                     stream);
}

// Each lane reads into one of its slots while the stream uploads the other.
void UploadStaged(Batcher& batcher, memory::Stage& stage, const Stream& stream) {
  const std::size_t lanes = stage.slots() / 2;
  std::vector<std::size_t> turns(lanes, 0);
  const std::size_t narrow_bytes = stage.slot_bytes() / 2;
  const std::optional<memory::Allocation> landing =
      batcher.widens() ? TryLanding(lanes * narrow_bytes, stream) : std::nullopt;
  batcher.Run(lanes, stage.slot_bytes(), [&](std::size_t lane, Batch& batch) {
    const std::size_t slot = 2 * lane + turns[lane]++ % 2;
    if (landing && batch.gathered != nullptr && Widens(*batch.gathered)) {
      std::byte* const own = static_cast<std::byte*>(landing->ptr()) + lane * narrow_bytes;
      return UploadAndWiden(batch, stage, slot, own, stream);
    }
    std::byte* source = stage.Acquire(slot);
    batch.Read(source);
    // The slot's own upload goes last, so that its one event covers the other pieces too.
    const iovec first = batch.pieces.front();
    source += first.iov_len;
    for (const iovec& piece : std::span(batch.pieces).subspan(1)) {
      memory::CopyAsync(stream.place(), piece.iov_base, CUDAPinnedPlace(), source, piece.iov_len,
                        stream);
      source += piece.iov_len;
    }
    stage.Upload(slot, stream.place(), first.iov_base, first.iov_len);
  });
}

void UploadPageable(Batcher& batcher, std::size_t buffer_bytes, const Stream& stream) {
  std::vector<std::byte> buffer(buffer_bytes);
  batcher.Run(1, buffer.size(), [&](std::size_t /*lane*/, Batch& batch) {
    const std::byte* source = buffer.data();
    batch.Read(buffer.data());
    for (const iovec& piece : batch.pieces) {
      memory::CopyAsync(stream.place(), piece.iov_base, CPUPlace(), source, piece.iov_len, stream);
      source += piece.iov_len;
    }
  });
}

void Upload(Batcher& batcher, std::size_t lanes, std::size_t total, const Stream& stream) {
  const std::size_t slots = 2 * std::min(lanes, kMostDeviceLanes);
  // Few distinct sizes, so that the pinned pool reuses the stage of one read for the next.
  const std::size_t slot_bytes = std::clamp(std::bit_ceil(total / slots), 64 * kKiB, kLargestSlot);
  std::optional<memory::Stage> stage = [&] {
    auto wide = memory::Stage::TryMake(slots, slot_bytes, stream);
    return wide || slots == 2 ? std::move(wide) : memory::Stage::TryMake(2, slot_bytes, stream);
  }();
  try {
    if (stage) {
      UploadStaged(batcher, *stage, stream);
    } else {
      UploadPageable(batcher, slot_bytes, stream);
    }
  } catch (...) {
    try {
      WaitForStream(stream);
    } catch (const Error&) {
      // The device is lost, and the first error says why.
    }
    throw;
  }
}

}  // namespace

void ReadRanges(std::span<const FileVersion> files, std::span<const FileRange> ranges,
                const Stream& stream, FunctionRef<void(std::size_t)> progress) {
  std::size_t total = 0;
  for (const FileRange& range : ranges) total += range.bytes;
  if (total == 0) return;
  const std::size_t lanes = std::min<std::size_t>(DivideUp(total, kLeastLane), ThreadCount());
  Batcher batcher(files, ranges, progress);
  if (!IsHostStream(stream)) return Upload(batcher, lanes, total, stream);
  const std::size_t batch_bytes = std::clamp(std::bit_ceil(total / lanes), kLeastLane, kHostBatch);
  batcher.Run(lanes, batch_bytes, [](std::size_t /*lane*/, Batch& batch) {
    if (batch.gathered == nullptr) return batch.file->Read(batch.offset, batch.pieces);
    batch.Read(static_cast<std::byte*>(batch.pieces[0].iov_base));
  });
}

}  // namespace paddle_lite::io
