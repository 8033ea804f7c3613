#include "tools/commands/replay/recording.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <unordered_map>

#include "memory/internal.h"
#include "platform/internal.h"

namespace paddle_lite::tools {
namespace {

constexpr std::size_t kMostLines = 4'000'000'000;

struct LineForm {
  std::string_view word;
  Verb verb;
  std::string_view fields;
};

constexpr std::array kForms = {
    LineForm{"alloc", Verb::kAlloc, " ADDRESS SIZE BYTES"},
    LineForm{"free", Verb::kFree, " ADDRESS"},
    LineForm{"spare", Verb::kSpare, " ADDRESS SIZE BYTES"},
    LineForm{"fail", Verb::kFail, " BYTES MESSAGE"},
    LineForm{"reserve", Verb::kReserve, " ADDRESS SIZE"},
    LineForm{"extend", Verb::kExtend, " ADDRESS SIZE"},
    LineForm{"return", Verb::kReturn, " ADDRESS SIZE"},
    LineForm{"release", Verb::kRelease, ""},
    LineForm{"limit", Verb::kLimit, " BYTES ORIGIN"},
};

bool IsBlank(std::string_view text) { return text.empty() || text.starts_with('#'); }

// Removes the title from the start of `text`, if it is there.
bool TakeTitle(std::string_view& text) {
  for (std::string_view title = memory::kRecordingTitle; !title.empty();) {
    if (TakeWord(text) != TakeWord(title)) return false;
  }
  return true;
}

// Pairs one place's frees with their allocations.
class LiveBlocks {
 public:
  explicit LiveBlocks(Place place) : history_{place} {}

  History& history() { return history_; }
  const PoolFigures& levels() const { return levels_; }

  // A recording that starts while other threads run may lack a block's allocation or its free.
  void Add(Event event) {
    if (event.allocates() || event.verb == Verb::kFree) Free(event);
    if (event.verb == Verb::kFree) return;
    if (event.verb == Verb::kReturn) event.size = std::min(event.size, levels_.reserved);
    if (event.allocates()) {
      if (free_slots_.empty()) free_slots_.push_back(history_.slots++);
      event.slot = free_slots_.back();
      free_slots_.pop_back();
      live_[event.address] = history_.events.size();
    }
    Append(event);
  }

 private:
  void Free(const Event& now) {
    const auto entry = live_.extract(now.address);
    if (entry.empty()) return;
    Event event = history_.events[entry.mapped()];
    event.verb = Verb::kFree;
    event.line = now.line;
    event.microseconds = now.microseconds;
    free_slots_.push_back(event.slot);
    Append(event);
  }
  void Append(const Event& event) {
    history_.events.push_back(event);
    levels_.Apply(event);
  }

  History history_;
  PoolFigures levels_;
  std::unordered_map<std::uint64_t, std::size_t> live_;  // From an address to its event.
  std::vector<std::uint32_t> free_slots_;
};

class RecordingParser {
 public:
  explicit RecordingParser(Lines& lines) : lines_(lines) {}

  Recording Parse() {
    lines_.Next();
    ParseTitle();
    lines_.EndAtZeros();
    while (lines_.Next()) {
      if (lines_.number() > kMostLines) lines_.Refuse("at most ", kMostLines, " lines are read.");
      rest_ = lines_.text();
      if (IsBlank(rest_)) continue;
      if (recording_.complete) lines_.Refuse("text follows `end`. Keep one recording in a file.");
      recording_.complete = rest_ == "end";
      // A line that was cut short may still read as a valid one.
      if (!recording_.complete && lines_.whole()) ParseLine();
    }
    if (ledgers_.empty()) lines_.RefuseEmpty();
    for (LiveBlocks& ledger : ledgers_) recording_.places.push_back(std::move(ledger.history()));
    return std::move(recording_);
  }

 private:
  void ParseTitle() {
    rest_ = lines_.text();
    TakeTitle(rest_);
    const auto version = ParseNumber<std::uint64_t>(TakeWord(rest_));
    if (version > memory::kRecordingVersion) {
      lines_.Refuse("the recording has format version ", *version,
                    ", and this pl_replay reads up to version ", memory::kRecordingVersion,
                    ". Use the pl_replay of a later release.");
    }
    if (version.value_or(0) == 0 || !rest_.empty()) {
      lines_.Refuse("expected `", memory::kRecordingTitle, " VERSION`, not ", Shown(), ".");
    }
  }

  void ParseLine() {
    const std::string_view word = TakeWord(rest_);
    if (word == "scope") return SetLabel(Escape(Trim(rest_)));
    form_ = std::find_if(kForms.begin(), kForms.end(),
                         [&](const LineForm& form) { return form.word == word; });
    if (form_ == kForms.end()) lines_.Refuse(Shown(), " is not an event of a recording.");
    Event event = {.verb = form_->verb, .line = static_cast<std::uint32_t>(lines_.number())};
    event.microseconds = Number();
    if (event.microseconds < microseconds_) lines_.Refuse("time runs backwards in ", Shown(), ".");
    microseconds_ = event.microseconds;
    LiveBlocks& ledger = LedgerOf(TakeWord(rest_), event.verb);
    if (event.verb == Verb::kLimit) {
      event.size = Number();
    } else if (event.verb == Verb::kFail) {
      event.label = label_;
      event.bytes = Number();
      ledger.history().last_failure = Escape(Trim(rest_));
    } else {
      if (event.verb != Verb::kRelease) ParseRegion(event);
      if (!rest_.empty()) RefuseForm();
    }
    ledger.Add(event);
    if (std::max(ledger.levels().allocated, ledger.levels().reserved) > kMostPoolBytes) {
      lines_.Refuse("the pool holds more than ", FormatBytes(kMostPoolBytes), ".");
    }
  }

  void ParseRegion(Event& event) {
    event.address = Number(16);
    if (event.verb == Verb::kFree) return;
    event.size = Number();
    if (event.size == 0 || event.size > kMostPoolBytes || event.size > ~event.address) {
      lines_.Refuse("no memory has the address and the size in ", Shown(), ".");
    }
    if (!event.allocates()) return;
    event.label = label_;
    event.bytes = Number();
    if (event.bytes > event.size)
      lines_.Refuse("the block is smaller than its request in ", Shown(), ".");
  }

  std::uint64_t Number(int base = 10) {
    const std::string_view word = TakeWord(rest_);
    std::uint64_t number = 0;
    const auto [stop, error] = std::from_chars(word.begin(), word.end(), number, base);
    if (error != std::errc() || stop != word.end()) RefuseForm();
    return number;
  }

  LiveBlocks& LedgerOf(std::string_view name, Verb verb) {
    const auto known = std::find(names_.begin(), names_.end(), name);
    if (known != names_.end()) return ledgers_[known - names_.begin()];
    std::vector<Place> places = {CPUPlace(), CUDAPinnedPlace()};
    for (int device = 0; device < cuda::kMaxDevices; ++device) places.push_back(CUDAPlace(device));
    for (const Place place : places) {
      if (ToString(place) != name) continue;
      if (verb != Verb::kLimit)
        lines_.Refuse("the first line for ", place, " must be its `limit`.");
      names_.emplace_back(name);
      return ledgers_.emplace_back(place);
    }
    lines_.Refuse("expected cpu, pinned or cuda:N as the third word of ", Shown(), ".");
  }

  void SetLabel(std::string label) {
    const auto [entry, fresh] = label_numbers_.try_emplace(label, recording_.labels.size());
    if (fresh) recording_.labels.push_back(std::move(label));
    label_ = entry->second;
  }

  std::string Shown() const { return Quote(lines_.text().substr(0, 80)); }
  [[noreturn]] void RefuseForm() const {
    lines_.Refuse("expected `", form_->word, " TIME PLACE", form_->fields, "`, not ", Shown(), ".");
  }

  Lines& lines_;
  std::string_view rest_;
  const LineForm* form_ = nullptr;
  Recording recording_;
  std::deque<LiveBlocks> ledgers_;
  std::vector<std::string> names_;  // Of the ledgers' places.
  std::unordered_map<std::string, std::uint32_t> label_numbers_ = {{"", 0}};
  std::uint32_t label_ = 0;
  std::uint64_t microseconds_ = 0;
};

}  // namespace

bool IsRecording(Lines& lines) {
  while (lines.Next()) {
    std::string_view text = lines.text();
    if (IsBlank(text)) continue;
    lines.Again();
    return TakeTitle(text);
  }
  return false;
}

Recording ParseRecording(Lines& lines) { return RecordingParser(lines).Parse(); }

}  // namespace paddle_lite::tools
