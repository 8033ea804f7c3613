#include "framework/io/read/read_ranges.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <climits>
#include <optional>
#include <thread>
#include <vector>

#include "framework/kernels/internal.h"
#include "memory/copy.h"
#include "memory/internal.h"
#include "memory/pools.h"
#include "platform/internal.h"

namespace paddle_lite::io {
namespace {

constexpr std::size_t kMostOpenFiles = 16;
// A multiple of the huge page, so that two threads seldom fault the same one.
constexpr std::size_t kHostBatch = 4 * kMiB;
// With two slots a thread, a staging buffer takes at most 64 MiB.
constexpr std::size_t kLargestSlot = 4 * kMiB;
// Below this, queueing an upload costs more than its bytes.
constexpr std::size_t kSmallestSlot = 64 * kKiB;
constexpr std::size_t kMostUploadThreads = 8;
// Less is not worth waking a thread for.
constexpr std::size_t kLeastPerThread = 512 * kKiB;

// What a thread reads at once: pieces of plain ranges that follow each other in one file, and so
// share a system call, or one piece of a strided range.
struct ReadBatch {
  const InputFile* file = nullptr;
  std::size_t offset = 0;
  std::size_t bytes = 0;
  std::vector<iovec> pieces = {};  // Their destinations.
  const FileRange* strided_range = nullptr;

  // All the pieces, end to end.
  void Read(std::byte* buffer) const {
    if (strided_range != nullptr) {
      ReadAs(strided_range->strided->to, buffer);
    } else {
      file->Read(offset, buffer, bytes);
    }
  }

  // These two are for a strided batch.
  std::size_t elements() const { return bytes / SizeOf(strided_range->strided->to); }
  void ReadAs(DType dtype, std::byte* buffer) const {
    StridedRead strided = *strided_range->strided;
    const std::size_t first =
        (Address(pieces[0].iov_base) - Address(strided_range->destination)) / SizeOf(strided.to);
    strided.to = dtype;
    ReadStrided(*file, strided_range->offset, strided, first, elements(), buffer);
  }
};

bool Widens(const FileRange& range) {
  return range.strided && SizeOf(range.strided->from) < SizeOf(range.strided->to);
}

// Cuts the ranges into batches of at most `batch_bytes`, and shares those among `threads` threads.
class BatchReader {
 public:
  using Consumer = FunctionRef<void(std::size_t thread, ReadBatch& batch)>;

  BatchReader(std::span<const FileVersion> files, std::span<const FileRange> ranges,
              FunctionRef<void(std::size_t)> progress)
      : files_(files), ranges_(ranges), progress_(progress) {}

  bool widens() const { return std::any_of(ranges_.begin(), ranges_.end(), Widens); }

  void Run(std::size_t threads, std::size_t batch_bytes, Consumer consume) {
    while (!ranges_.empty()) {
      std::vector<InputFile> open;
      std::vector<ReadBatch> batches = OpenNextFiles(batch_bytes, open);
      Share(batches, threads, consume);
      for (const InputFile& file : open) file.CheckUnchanged();
    }
  }

 private:
  std::vector<ReadBatch> OpenNextFiles(std::size_t batch_bytes, std::vector<InputFile>& open) {
    open.reserve(kMostOpenFiles);  // Batches point into it.
    std::vector<ReadBatch> batches;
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
                  std::vector<ReadBatch>& batches) {
    for (std::size_t at = 0; at < range.bytes;) {
      std::byte* const destination = range.destination + at;
      // Cuts fall on huge pages, and are the same wherever the pool's addresses start.
      const std::size_t into_page = Address(destination) % std::min(batch_bytes, kHugePage);
      const std::size_t bytes = std::min(range.bytes - at, batch_bytes - into_page);
      const ReadBatch* last = batches.empty() ? nullptr : &batches.back();
      if (range.strided) {
        batches.push_back({.file = &file, .strided_range = &range});
      } else if (last == nullptr || last->file != &file || last->strided_range != nullptr ||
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
  void Share(std::vector<ReadBatch>& batches, std::size_t threads, Consumer consume) {
    const std::thread::id caller = std::this_thread::get_id();
    std::atomic<std::size_t> next = 0;
    ParallelFor(std::min(threads, batches.size()), [&](std::size_t thread) {
      try {
        for (std::size_t i = next++; i < batches.size(); i = next++) {
          consume(thread, batches[i]);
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
std::optional<memory::Allocation> TryCastBuffer(std::size_t bytes, const Stream& stream) {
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
void UploadAndWiden(const ReadBatch& batch, memory::StagingBuffer& staging, std::size_t slot,
                    void* cast_buffer, const Stream& stream) {
  const StridedRead& strided = *batch.strided_range->strided;
  batch.ReadAs(strided.from, staging.Acquire(slot));
  staging.Upload(slot, stream.place(), cast_buffer, batch.elements() * SizeOf(strided.from));
  const std::array dims = {static_cast<std::int64_t>(batch.elements())};
  const std::array strides = {std::int64_t{1}};
  kernels::gpu::Copy(kernels::PlanCopy(dims, {batch.pieces[0].iov_base, strided.to, strides},
                                       {cast_buffer, strided.from, strides}),
                     stream);
}

// Each thread reads into one of its slots while the stream uploads the other.
void UploadStaged(BatchReader& reader, memory::StagingBuffer& staging, const Stream& stream) {
  const std::size_t threads = staging.slots() / 2;
  std::vector<std::size_t> turns(threads, 0);
  const std::size_t narrow_bytes = staging.slot_bytes() / 2;
  const std::optional<memory::Allocation> cast_buffer =
      reader.widens() ? TryCastBuffer(threads * narrow_bytes, stream) : std::nullopt;
  reader.Run(threads, staging.slot_bytes(), [&](std::size_t thread, ReadBatch& batch) {
    const std::size_t slot = 2 * thread + turns[thread]++ % 2;
    if (cast_buffer && batch.strided_range != nullptr && Widens(*batch.strided_range)) {
      std::byte* const own = static_cast<std::byte*>(cast_buffer->ptr()) + thread * narrow_bytes;
      return UploadAndWiden(batch, staging, slot, own, stream);
    }
    std::byte* source = staging.Acquire(slot);
    batch.Read(source);
    // The slot's own upload goes last, so that its one event covers the other pieces too.
    const iovec first = batch.pieces.front();
    source += first.iov_len;
    for (const iovec& piece : std::span(batch.pieces).subspan(1)) {
      memory::CopyAsync(stream.place(), piece.iov_base, CUDAPinnedPlace(), source, piece.iov_len,
                        stream);
      source += piece.iov_len;
    }
    staging.Upload(slot, stream.place(), first.iov_base, first.iov_len);
  });
}

void UploadPageable(BatchReader& reader, std::size_t buffer_bytes, const Stream& stream) {
  std::vector<std::byte> buffer(buffer_bytes);
  reader.Run(1, buffer.size(), [&](std::size_t /*thread*/, ReadBatch& batch) {
    const std::byte* source = buffer.data();
    batch.Read(buffer.data());
    for (const iovec& piece : batch.pieces) {
      memory::CopyAsync(stream.place(), piece.iov_base, CPUPlace(), source, piece.iov_len, stream);
      source += piece.iov_len;
    }
  });
}

void Upload(BatchReader& reader, std::size_t threads, std::size_t total, const Stream& stream) {
  const std::size_t slots = 2 * std::min(threads, kMostUploadThreads);
  // Few distinct sizes, so that the pinned pool reuses the staging buffer of one read for the next.
  const std::size_t slot_bytes =
      std::clamp(std::bit_ceil(total / slots), kSmallestSlot, kLargestSlot);
  std::optional<memory::StagingBuffer> staging = [&] {
    auto for_all = memory::StagingBuffer::TryMake(slots, slot_bytes, stream);
    return for_all || slots == 2 ? std::move(for_all)
                                 : memory::StagingBuffer::TryMake(2, slot_bytes, stream);
  }();
  try {
    if (staging) {
      UploadStaged(reader, *staging, stream);
    } else {
      UploadPageable(reader, slot_bytes, stream);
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
  const std::size_t threads =
      std::min<std::size_t>(DivideUp(total, kLeastPerThread), ThreadCount());
  BatchReader reader(files, ranges, progress);
  if (!IsHostStream(stream)) return Upload(reader, threads, total, stream);
  const std::size_t batch_bytes =
      std::clamp(std::bit_ceil(total / threads), kLeastPerThread, kHostBatch);
  reader.Run(threads, batch_bytes, [](std::size_t /*thread*/, ReadBatch& batch) {
    if (batch.strided_range == nullptr) return batch.file->Read(batch.offset, batch.pieces);
    batch.Read(static_cast<std::byte*>(batch.pieces[0].iov_base));
  });
}

}  // namespace paddle_lite::io
