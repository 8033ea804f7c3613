#include "framework/offload/weights/fetcher.h"

#include <algorithm>
#include <utility>

#include "framework/tensor/internal.h"
#include "platform/internal.h"

namespace paddle_lite::offload {
namespace {

// They mostly wait for the disk, which needs this many reads at a time to reach its speed.
constexpr std::size_t kThreads = 6;

template <typename Step>
std::exception_ptr ErrorOf(const Step& step) noexcept {
  try {
    step();
    return nullptr;
  } catch (...) {
    return std::current_exception();
  }
}

std::vector<io::FileRange> PiecesOf(const Weight& weight, const Tensor& into) {
  std::vector<io::FileRange> ranges;
  const auto width = static_cast<std::int64_t>(SizeOf(weight.dtype));
  for (const WeightPart& part : weight.parts) {
    const std::int64_t offset = TensorAccess::OffsetOf(into) + part.first * width;
    const Tensor view = TensorAccess::Make(TensorAccess::ShareStorage(into), offset, part.dims,
                                           part.strides, weight.dtype);
    if (view.numel() == 0) continue;
    io::AppendRanges(*part.stored, part.offsets, view, Operand::Write(view).data, ranges);
  }
  std::vector<io::FileRange> pieces;
  for (io::FileRange& range : ranges) io::CutIntoPieces(std::move(range), pieces);
  return pieces;
}

}  // namespace

Fetcher::Fetcher(const WeightList& weights, Place place, std::size_t budget, bool map,
                 std::function<void(Fetch&&)> on_done)
    : weights_(weights),
      stream_(place),
      on_done_(std::move(on_done)),
      memory_(weights.checkpoint(), stream_, budget, map) {
  const auto work = [](void* self) -> void* {
    const ThreadChoiceScope own(ThreadChoice::kOwnThreads);
    static_cast<Fetcher*>(self)->Work();
    return nullptr;
  };
  threads_.reserve(kThreads);
  while (threads_.size() < kThreads) {
    pthread_t thread{};
    const int error = StartThread(thread, work, this);
    if (error != 0 && threads_.empty()) FailWithErrno(error, "Cannot start a WeightCache's thread");
    if (error != 0) break;
    threads_.push_back(thread);
  }
}

void Fetcher::Stop() {
  {
    const std::lock_guard lock(mutex_);
    is_stopping_ = true;
  }
  has_work_.notify_all();
  for (const pthread_t thread : threads_) pthread_join(thread, nullptr);
  threads_.clear();
}

void Fetcher::Discard(Tensor& tensor) {
  const std::lock_guard lock(mutex_);
  discarded_.emplace_back();
  std::swap(discarded_.back(), tensor);
}

void Fetcher::Start(Fetch fetch, bool is_needed) {
  {
    const std::lock_guard lock(mutex_);
    jobs_.insert(is_needed ? FirstNotNeeded() : jobs_.end(),
                 {std::move(fetch), is_needed, discards_taken_ + discarded_.size()});
  }
  has_work_.notify_one();
}

void Fetcher::Hurry(WeightId id) {
  const std::lock_guard lock(mutex_);
  const auto first = FirstNotNeeded();
  const auto job =
      std::find_if(first, jobs_.end(), [&](const Job& it) { return it.fetch.id == id; });
  if (job == jobs_.end()) return;
  job->is_needed = true;
  jobs_.splice(first, jobs_, job);
}

Fetcher::Jobs::iterator Fetcher::FirstNotNeeded() {
  return std::ranges::find(jobs_, false, &Job::is_needed);
}

Fetcher::Jobs::iterator Fetcher::NextWithWork() {
  return std::ranges::find_if(jobs_, [&](const Job& job) {
    if (job.stage == Stage::kQueued) return !is_preparing_;
    return job.started < job.pieces.size();
  });
}

void Fetcher::Work() {
  Lock lock(mutex_);
  io::PieceReader reader(weights_.checkpoint(), stream_, /*seed=*/++working_threads_);
  while (true) {
    has_work_.wait(lock, [&] { return is_stopping_ || NextWithWork() != jobs_.end(); });
    if (is_stopping_) return;
    const auto job = NextWithWork();
    if (job->stage == Stage::kQueued) {
      Prepare(*job, lock);
    } else {
      ReadNextPiece(*job, reader, lock);
    }
    if (job->finished == job->pieces.size()) Finish(job, lock);
  }
}

void Fetcher::Prepare(Job& job, Lock& lock) {
  job.stage = Stage::kPreparing;
  is_preparing_ = true;
  const bool is_needed = job.is_needed;
  // No later ones, or its upload would wait for the work on those too.
  std::list<Tensor> discarded;
  for (; discards_taken_ < job.discards_before; ++discards_taken_) {
    discarded.splice(discarded.end(), discarded_, discarded_.begin());
  }
  lock.unlock();

  // Where a stream cannot be made to wait for a tensor, the pool keeps its block until it is done.
  for (Tensor& tensor : discarded) ErrorOf([&] { memory_.GiveBack(std::move(tensor)); });
  std::vector<io::FileRange> pieces;
  const std::exception_ptr error = ErrorOf([&] { pieces = TakeMemory(job.fetch, is_needed); });

  lock.lock();
  job.fetch.error = error;
  job.pieces = std::move(pieces);
  job.stage = Stage::kReading;
  is_preparing_ = false;
  if (job.pieces.size() > 1 || jobs_.size() > 1) has_work_.notify_all();
}

std::vector<io::FileRange> Fetcher::TakeMemory(Fetch& fetch, bool is_needed) {
  const Weight& weight = weights_[fetch.id];
  std::optional<Tensor> tensor = memory_.Take(weight, is_needed);
  if (!tensor) return {};
  fetch.tensor = *std::move(tensor);
  if (fetch.pinned.IsInitialized()) {
    // Here and not in Complete, or the stream would first wait for the next fetch's memory.
    fetch.tensor.CopyFromAsync(fetch.pinned, stream_);
    return {};
  }
  fetch.has_read = true;
  if (fetch.fills_pinned) fetch.pinned = TryPinEmpty(weight).value_or(Tensor());
  if (fetch.pinned.IsInitialized()) return PiecesOf(weight, fetch.pinned);
  if (!IsHostStream(stream_)) {
    // Until Complete ends it, this keeps the block from reuse while an upload may write it.
    fetch.tensor.data<void>(stream_);
  }
  return PiecesOf(weight, fetch.tensor);
}

void Fetcher::ReadNextPiece(Job& job, io::PieceReader& reader, Lock& lock) {
  const io::FileRange& piece = job.pieces[job.started++];
  if (job.fetch.error == nullptr) {
    lock.unlock();
    const std::exception_ptr error = ErrorOf([&] { ReadPiece(job.fetch, piece, reader); });
    lock.lock();
    if (job.fetch.error == nullptr) job.fetch.error = error;
  }
  ++job.finished;
}

void Fetcher::ReadPiece(const Fetch& fetch, const io::FileRange& piece,
                        io::PieceReader& reader) const {
  if (IsMapped(fetch.id)) {
    io::Populate(*weights_.checkpoint().files[piece.file].Open(), {piece.destination, piece.bytes});
  } else if (IsHostStream(stream_) || fetch.pinned.IsInitialized()) {
    reader.Read(piece);
  } else {
    reader.Upload(piece);
  }
}

void Fetcher::Finish(Jobs::iterator job, Lock& lock) {
  Fetch fetch = std::move(job->fetch);
  jobs_.erase(job);
  lock.unlock();
  if (fetch.error == nullptr) fetch.error = ErrorOf([&] { Complete(fetch); });
  if (fetch.error != nullptr) Abandon(fetch);
  on_done_(std::move(fetch));
  lock.lock();
}

void Fetcher::Complete(Fetch& fetch) const {
  if (!fetch.tensor.IsInitialized()) return;
  Storage& storage = *TensorAccess::StorageOf(fetch.tensor);
  if (fetch.has_read && fetch.pinned.IsInitialized()) {
    fetch.tensor.CopyFromAsync(fetch.pinned, stream_);
  }
  storage.uses().MarkEnds();
  storage.set_read_only(ReadOnly::kByOwner);
  storage.Attach(StorageRole::kCached, nullptr);
}

void Fetcher::Abandon(Fetch& fetch) noexcept {
  if (fetch.tensor.IsInitialized()) ErrorOf([&] { Discard(fetch.tensor); });
  fetch.tensor = Tensor();
  if (fetch.fills_pinned) fetch.pinned = Tensor();
}

}  // namespace paddle_lite::offload
