#include "memory/recording/recorder.h"

#include <array>
#include <atomic>
#include <bitset>
#include <charconv>
#include <chrono>
#include <memory>
#include <mutex>
#include <utility>

#include "memory/pool/thread_cache.h"
#include "memory/recording/label.h"
#include "memory/recording/recording_file.h"
#include "platform/internal.h"

namespace paddle_lite::memory::recorder {
namespace {

using Clock = std::chrono::steady_clock;

// Escaped, this still fits a line.
constexpr std::size_t kLongestText = 900;

class Recording {
 public:
  explicit Recording(const std::string& path)
      : path_(PathForThisRank(path)), file_(std::make_unique<RecordingFile>(path_, false)) {}

  bool Knows(Place place) const { return known_[SlotOf(place)]; }

  void NoteSnapshot(Place place, const PoolSnapshot& snapshot) {
    if (file_ == nullptr) file_ = std::make_unique<RecordingFile>(path_, true);
    if (!file_->written()) {
      file_->Write(StrCat(kRecordingTitle, " ", kRecordingVersion, "\n"));
      start_ = Clock::now();  // Emptying an earlier recording takes a while.
    }
    known_[SlotOf(place)] = true;
    Event("limit", place, snapshot.limit.bytes, snapshot.limit.origin);
    for (const Region chunk : snapshot.chunks) Event("reserve", place, chunk);
    for (const Region pages : snapshot.pages) Event("extend", place, pages);
    if (!snapshot.blocks.empty()) Label("(before the recording)");
    for (const Region block : snapshot.blocks) Event("alloc", place, block, block.size);
  }

  // For the events that follow.
  void Label(std::string_view label) {
    if (label == label_) return;
    label_ = label;
    lines_ += "scope";
    if (!label.empty()) Append(label);
    lines_ += '\n';
  }

  template <typename... Fields>
  void Event(std::string_view verb, Place place, const Fields&... fields) {
    const auto time = std::chrono::duration_cast<std::chrono::microseconds>(Clock::now() - start_);
    lines_ += verb;
    Append(static_cast<std::size_t>(time.count()));
    lines_ += ' ';
    lines_ += ToString(place);
    (Append(fields), ...);
    lines_ += '\n';
    file_->Write(lines_);
    lines_.clear();
  }

  void End() {
    if (file_ != nullptr && file_->written()) file_->Write("end\n");
  }

  // A forked child gets a file of its own at its first allocation.
  void LeaveToParent() {
    file_.reset();
    known_.reset();
    label_.clear();
  }

 private:
  void Append(std::size_t number, int base = 10) {
    std::array<char, 24> text = {' '};
    lines_.append(text.data(), std::to_chars(text.begin() + 1, text.end(), number, base).ptr);
  }
  void Append(const std::byte* pointer) { Append(Address(pointer), 16); }
  void Append(Region region) {
    Append(region.ptr);
    Append(region.size);
  }
  void Append(std::string_view text) {
    lines_ += ' ';
    lines_ += Escape(text.substr(0, kLongestText));
  }

  const std::string path_;
  std::unique_ptr<RecordingFile> file_;
  Clock::time_point start_;
  std::bitset<kPoolSlots> known_;
  std::string label_;
  std::string lines_;
};

constinit std::mutex mutex;
constinit std::atomic<Recording*> current{nullptr};  // Changes, and is used, under the mutex.
constinit std::string* applied_flag = nullptr;       // Under ProcessLock::kConfig.

void Replace(std::unique_ptr<Recording> recording) {
  KeepLabels(recording != nullptr);
  delete current.exchange(recording.release());
}

void Write(FunctionRef<void(Recording&)> write) noexcept {
  if (!IsOn()) return;
  std::unique_lock lock(mutex);
  try {
    if (IsOn()) write(*current);
  } catch (const std::exception& error) {
    Replace(nullptr);
    lock.unlock();
    Log(LogLevel::kWarning, StrCat(error.what(), " The recording stops here; the job goes on."));
  }
}

template <typename... Fields>
void Note(std::string_view verb, Place place, const Fields&... fields) noexcept {
  Write([&](Recording& recording) {
    if (recording.Knows(place)) recording.Event(verb, place, fields...);
  });
}

template <typename... Fields>
void NoteWithLabel(std::string_view verb, Place place, const Fields&... fields) noexcept {
  Write([&](Recording& recording) {
    if (!recording.Knows(place)) return;
    recording.Label(CurrentLabel());
    recording.Event(verb, place, fields...);
  });
}

// At exit, this runs after the application's static objects are gone.
[[gnu::destructor]] void Finish() {
  Write([](Recording& recording) {
    recording.End();
    Replace(nullptr);
  });
}

}  // namespace

void ApplyFlag() {
  std::string path = FlagText(Flag::kMemoryTraceFile);
  if (applied_flag != nullptr && *applied_flag == path) return;
  std::unique_ptr<Recording> recording;
  if (!path.empty()) {
    // A path that a gflags::FlagSaver puts back holds what was recorded before the saver.
    static constinit int parts = 1;
    recording =
        std::make_unique<Recording>(FlagsWereRestored() ? TaggedPath(path, "part", ++parts) : path);
  }
  delete std::exchange(applied_flag, new std::string(std::move(path)));
  Finish();
  const std::lock_guard lock(mutex);
  Replace(std::move(recording));
}

bool IsOn() { return current.load(std::memory_order_relaxed) != nullptr; }

bool Knows(Place place) {
  const std::lock_guard lock(mutex);
  return IsOn() && current.load()->Knows(place);
}

void NoteSnapshot(Place place, FunctionRef<PoolSnapshot()> take_snapshot) noexcept {
  Write([&](Recording& recording) {
    if (!recording.Knows(place)) recording.NoteSnapshot(place, take_snapshot());
  });
}

void Allocated(Place place, Region block, std::size_t bytes, bool spare) noexcept {
  NoteWithLabel(spare ? "spare" : "alloc", place, block, bytes);
}

void Freed(Place place, const std::byte* block) noexcept { Note("free", place, block); }

void Failed(Place place, std::size_t bytes, std::string_view message) noexcept {
  NoteWithLabel("fail", place, bytes, message);
}

void Reserved(Place place, Region chunk, bool extends) noexcept {
  Note(extends ? "extend" : "reserve", place, chunk);
}

void Returned(Place place, Region region) noexcept { Note("return", place, region); }

void Released(Place place) noexcept { Note("release", place); }

void Limited(Place place, const Limit& limit) noexcept {
  Note("limit", place, limit.bytes, limit.origin);
}

void BeforeFork() { mutex.lock(); }

void AfterFork(bool in_child) {
  if (in_child && IsOn()) current.load()->LeaveToParent();
  mutex.unlock();
}

}  // namespace paddle_lite::memory::recorder
