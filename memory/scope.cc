#include "memory/scope.h"

#include <pthread.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <new>

#include "memory/recording/label.h"

namespace paddle_lite::memory {
namespace {

constexpr std::size_t kInactive = SIZE_MAX;

// Scopes hold only a length, so that ending them out of order can do no worse than mislabel.
struct Label {
  std::array<char, 256> text;
  std::size_t length = 0;

  void Append(std::string_view part) {
    std::size_t count = std::min(part.size(), text.size() - length);
    // A cut falls between UTF-8 characters.
    while (count > 0 && count < part.size() && (part[count] & 0xC0) == 0x80) --count;
    length += part.copy(text.data() + length, count);
  }
};

constinit std::atomic<bool> keeping{true};
constinit pthread_once_t set_up = PTHREAD_ONCE_INIT;
constinit pthread_key_t exit_key = 0;
constinit bool has_key = false;
// On the heap, because a library that is opened late has little room for thread-local data.
constinit thread_local Label* this_thread_label = nullptr;

void OnThreadExit(void* label) {
  this_thread_label = nullptr;
  delete static_cast<Label*>(label);
}

Label* MakeLabel() {
  pthread_once(&set_up, [] { has_key = pthread_key_create(&exit_key, OnThreadExit) == 0; });
  if (!has_key) return nullptr;
  this_thread_label = new (std::nothrow) Label;
  pthread_setspecific(exit_key, this_thread_label);
  return this_thread_label;
}

}  // namespace

Scope::Scope(std::string_view label) noexcept : outer_length_(kInactive) {
  if (!keeping.load(std::memory_order_relaxed) || label.empty()) return;
  Label* mine = this_thread_label != nullptr ? this_thread_label : MakeLabel();
  if (mine == nullptr) return;
  outer_length_ = mine->length;
  if (mine->length > 0) mine->Append("/");
  mine->Append(label);
}

Scope::~Scope() {
  if (outer_length_ == kInactive || this_thread_label == nullptr) return;
  this_thread_label->length = std::min(this_thread_label->length, outer_length_);
}

void KeepLabels(bool keep) { keeping = keep; }

std::string_view CurrentLabel() {
  const Label* mine = this_thread_label;
  return mine == nullptr ? std::string_view() : std::string_view(mine->text.data(), mine->length);
}

}  // namespace paddle_lite::memory
