#include "framework/io/read/read_ranges.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <climits>
#include <deque>
#include <optional>
#include <thread>
#include <tuple>

#include "framework/io/read/sink.h"
#include "framework/tensor/internal.h"
#include "platform/internal.h"

namespace paddle_lite::io {
namespace {

constexpr std::size_t kMostOpenFiles = 16;
// A multiple of the huge page, so that two threads seldom fault the same one.
constexpr std::size_t kHostBatch = 4 * kMiB;
// Less is not worth waking a thread for.
constexpr std::size_t kLeastPerThread = 512 * kKiB;
// Threads that take turns at each batch defeat the kernel's read-ahead on a cold file.
constexpr std::size_t kMostNeighbours = 8;

// For less of a file, the threads and buffers of direct reads cost more than they save.
constexpr std::size_t kLeastDirectBytes = 32 * kMiB;
constexpr std::size_t kProbes = 8;
// Twice the usual threads keep the disk busy while some copy. Each has a buffer of 2 MiB.
constexpr std::size_t kMostDirectThreads = 8;

class HostSink final : public Sink {
 public:
  explicit HostSink(std::size_t batch_bytes) : batch_bytes_(batch_bytes) {}

  std::size_t most_threads() const override { return SIZE_MAX; }
  std::size_t batch_bytes() const override { return batch_bytes_; }
  void ReadPieces(std::size_t /*thread*/, ByteSource& source, std::size_t offset,
                  std::span<iovec> pieces) override {
    source.Read(offset, pieces);
  }
  void ReadTile(std::size_t /*thread*/, ByteSource& source, const Box& tile) override {
    ReadBox(source, tile);
  }

 private:
  std::size_t batch_bytes_;
};

struct OpenFile {
  const CheckpointFile& listed;
  std::shared_ptr<const InputFile> file;
  Descriptor direct = Descriptor();  // Open if it is read past the page cache.
};

// What a thread takes at once: pieces of plain ranges that follow each other in one file, and so
// share a system call, or one tile of a box, or all the views of the same encoded bytes.
struct ReadBatch {
  const OpenFile* file = nullptr;
  // The part of the file that it reads from end to end. It is empty if there is no such part.
  std::size_t offset = 0;
  std::size_t bytes = 0;

  std::vector<iovec> pieces = {};  // Their destinations.

  const Tiling* tiling = nullptr;
  std::int64_t tile = 0;

  std::span<const FileRange> views = {};
};

// See Note [Direct reads]. Ranks that load one file do better to share the page cache.
bool ShouldReadDirectly(const InputFile& file, std::span<const ReadBatch> batches) {
  std::size_t total = 0;
  for (const ReadBatch& batch : batches) total += batch.bytes;
  if (total < kLeastDirectBytes || ThisMachine().local_ranks > 1) return false;
  // In the middle of each of kProbes equal parts of the batches, laid end to end.
  const auto position_of = [&](std::size_t probe) { return total / kProbes * (2 * probe + 1) / 2; };
  std::size_t probes = 0;
  std::size_t cold = 0;
  std::size_t begin = 0;
  for (const ReadBatch& batch : batches) {
    for (; position_of(probes) < begin + batch.bytes; ++probes) {
      if (ProbeIsCold(file, batch.offset + position_of(probes) - begin)) ++cold;
    }
    begin += batch.bytes;
  }
  return 2 * cold > probes;
}

// Cuts the ranges into batches, and shares those among threads.
class BatchReader {
 public:
  BatchReader(const Checkpoint& checkpoint, Sink& sink, std::size_t threads,
              FunctionRef<void(std::size_t)> progress)
      : checkpoint_(checkpoint), sink_(sink), threads_(threads), progress_(progress) {}

  // They are sorted by file and offset.
  void Read(std::span<const FileRange> ranges) {
    while (!ranges.empty()) {
      while (!ranges.empty() && open_.size() < kMostOpenFiles) ranges = OpenFirstFile(ranges);
      Share();
      for (const OpenFile& open : open_) open.file->CheckUnchanged();
      batches_.clear();
      tilings_.clear();
      open_.clear();
    }
  }

 private:
  // Returns the ranges of the other files.
  std::span<const FileRange> OpenFirstFile(std::span<const FileRange> ranges) {
    const std::size_t file = ranges.front().file;
    OpenFile& open =
        open_.emplace_back(OpenFile{checkpoint_.files[file], checkpoint_.files[file].Open()});
    const std::size_t first_batch = batches_.size();
    for (; !ranges.empty() && ranges.front().file == file; ranges = ranges.subspan(1)) {
      if (ranges.front().encoded != nullptr) {
        AddView(open, ranges.front());
      } else if (ranges.front().box) {
        CutIntoTiles(open, ranges.front());
      } else {
        CutIntoPieces(open, ranges.front());
      }
    }
    if (ShouldReadDirectly(*open.file, std::span(batches_).subspan(first_batch))) {
      open.direct = TryToOpenDirect(*open.file);
    }
    return ranges;
  }

  void CutIntoPieces(const OpenFile& file, const FileRange& range) {
    const std::size_t batch_bytes = sink_.batch_bytes();
    for (std::size_t at = 0; at < range.bytes;) {
      std::byte* const destination = range.destination + at;
      // Cuts fall on huge pages, and are the same wherever the pool's addresses start.
      const std::size_t into_page = Address(destination) % std::min(batch_bytes, kHugePage);
      const std::size_t bytes = std::min(range.bytes - at, batch_bytes - into_page);
      const ReadBatch* last = batches_.empty() ? nullptr : &batches_.back();
      if (last == nullptr || last->file != &file || last->pieces.empty() ||
          last->offset + last->bytes != range.offset + at || last->bytes + bytes > batch_bytes ||
          last->pieces.size() == IOV_MAX) {
        batches_.push_back({&file, range.offset + at});
      }
      batches_.back().pieces.push_back({destination, bytes});
      batches_.back().bytes += bytes;
      at += bytes;
    }
  }

  Tiling TilingOf(const Box& box) const {
    return {box, static_cast<std::int64_t>(sink_.batch_bytes() / SizeOf(box.to))};
  }

  void AddView(const OpenFile& file, const FileRange& range) {
    ReadBatch* last = batches_.empty() ? nullptr : &batches_.back();
    if (last != nullptr && last->file == &file && !last->views.empty() &&
        *last->views.front().encoded == *range.encoded) {
      last->views = {last->views.data(), &range + 1};
    } else {
      batches_.push_back({.file = &file, .views = {&range, 1}});
    }
  }

  void CutIntoTiles(const OpenFile& file, const FileRange& range) {
    const Tiling& tiling = tilings_.emplace_back(TilingOf(*range.box));
    for (std::int64_t i = 0; i < tiling.size(); ++i) {
      const Box tile = tiling[i];
      const bool is_read_in_order = tiling.first_spanned_dim() == 0 && !tile.transposes();
      batches_.push_back(
          {&file, tile.offset, is_read_in_order ? tile.spanned_bytes() : 0, {}, &tiling, i});
    }
  }

  void Share() {
    const bool is_direct =
        std::ranges::any_of(open_, [](const OpenFile& open) { return open.direct.is_open(); });
    const std::size_t threads =
        std::min({is_direct ? std::min(2 * threads_, kMostDirectThreads) : threads_,
                  batches_.size(), sink_.most_threads()});
    next_ = 0;
    const auto work = [&](std::size_t thread) {
      try {
        Work(thread, threads);
      } catch (...) {
        failed_ = true;
        throw;
      }
    };
    if (is_direct) {
      RunOnNewThreads(threads, work);
    } else {
      // Reads block, and the caller's thread has to be there to report progress.
      const ThreadChoiceScope own(ThreadChoice::kOwnThreads);
      ParallelFor(threads, work);
    }
  }

  // Takes a few neighbouring batches at a time, and fewer near the end.
  void Work(std::size_t thread, std::size_t threads) {
    std::optional<DirectBuffer> buffer;
    while (true) {
      const std::size_t left = batches_.size() - std::min(batches_.size(), next_.load());
      const std::size_t count = std::clamp<std::size_t>(left / (4 * threads), 1, kMostNeighbours);
      const std::size_t first = next_.fetch_add(count);
      for (std::size_t i = first; i < first + count; ++i) {
        if (i >= batches_.size() || failed_) return;
        Serve(batches_[i], thread, buffer);
      }
    }
  }

  void Serve(ReadBatch& batch, std::size_t thread, std::optional<DirectBuffer>& buffer) {
    const InputFile& file = *batch.file->file;
    if (!batch.views.empty()) return ServeViews(file, batch.views, thread);
    const bool is_direct = batch.file->direct.is_open() && batch.bytes > 0;
    if (is_direct && !buffer) buffer.emplace();
    const CheckpointFile& listed = batch.file->listed;
    if (is_direct) {
      buffer->StartRange(batch.file->direct, listed.EndOfRead(batch.offset + batch.bytes));
    }
    ByteSource source(file, is_direct ? &*buffer : nullptr, listed.checksums());
    if (batch.tiling != nullptr) return ServeTile((*batch.tiling)[batch.tile], thread, source);
    sink_.ReadPieces(thread, source, batch.offset, batch.pieces);
    Report(batch.bytes);
  }

  // One pass of a decoder serves them all, but for where they overlap.
  void ServeViews(const InputFile& file, std::span<const FileRange> views, std::size_t thread) {
    ByteSource source(file, *views.front().encoded);
    for (const FileRange& view : views) {
      const Box& box = *view.box;
      if (views.size() > 1) source.Mark(box.offset);
      const Tiling tiling = TilingOf(box);
      for (std::int64_t i = 0; i < tiling.size(); ++i) {
        if (failed_) return;
        ServeTile(tiling[i], thread, source);
      }
    }
    source.Finish();
  }

  void ServeTile(const Box& tile, std::size_t thread, ByteSource& source) {
    sink_.ReadTile(thread, source, Simplify(tile));
    Report(tile.numel() * SizeOf(tile.to));
  }

  void Report(std::size_t bytes) {
    done_ += bytes;
    if (std::this_thread::get_id() == caller_) progress_(done_);
  }

  const Checkpoint& checkpoint_;
  Sink& sink_;
  const std::size_t threads_;
  const FunctionRef<void(std::size_t)> progress_;
  const std::thread::id caller_ = std::this_thread::get_id();
  std::atomic<std::size_t> done_ = 0;
  std::atomic<bool> failed_ = false;

  // Of the files at hand. The batches point into the other two.
  std::deque<OpenFile> open_;
  std::deque<Tiling> tilings_;
  std::vector<ReadBatch> batches_;
  std::atomic<std::size_t> next_ = 0;
};

// Views of the same encoded bytes come together, in the order of those bytes.
auto PositionOf(const FileRange& range) {
  return std::tuple(range.file, range.offset, range.encoded ? range.encoded->file.get() : nullptr,
                    range.box ? range.box->offset : 0);
}

bool HasKernelWork(const FileRange& range) {
  return range.box && (SizeOf(range.box->from) < SizeOf(range.box->to) ||
                       !IsContiguous(range.box->dims, range.box->strides));
}

}  // namespace

void ReadRanges(const Checkpoint& checkpoint, std::vector<FileRange> ranges, const Stream& stream,
                FunctionRef<void(std::size_t)> progress) {
  std::size_t total = 0;
  for (const FileRange& range : ranges) total += range.bytes;
  if (total == 0) return;
  std::ranges::sort(ranges, {}, PositionOf);
  const std::size_t threads =
      std::min<std::size_t>(DivideUp(total, kLeastPerThread), ThreadCount());
  if (IsHostStream(stream)) {
    HostSink sink(std::clamp(std::bit_ceil(total / threads), kLeastPerThread, kHostBatch));
    return BatchReader(checkpoint, sink, threads, progress).Read(ranges);
  }
  const std::unique_ptr<Sink> sink =
      MakeUploader(threads, total, std::ranges::any_of(ranges, HasKernelWork), stream);
  try {
    BatchReader(checkpoint, *sink, threads, progress).Read(ranges);
  } catch (...) {
    try {
      WaitForStream(stream);
    } catch (const Error&) {
      // The device is lost, and the first error says why.
    }
    throw;
  }
}

}  // namespace paddle_lite::io
