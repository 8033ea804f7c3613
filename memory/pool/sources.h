#pragma once

#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "memory/system/page_source.h"
#include "memory/system/system_allocator.h"
#include "platform/internal.h"

namespace paddle_lite::memory {

// Where one pool's memory comes from: pages if it can map them, and otherwise chunks. Either source
// may be null. All but chunks() need the pool's slow mutex.
class Sources {
 public:
  Sources(std::unique_ptr<PageSource> pages, std::shared_ptr<SystemAllocator> chunks)
      : pages_(std::move(pages)), chunks_(std::move(chunks)) {}

  SystemAllocator* chunks() const { return chunks_.get(); }

  // Null if there are none to be had. The first call sets them up.
  PageSource* pages() {
    if (pages_ == nullptr || turned_off_) return nullptr;
    if (!set_up_) {
      problem_ = pages_->SetUp();
      set_up_ = true;
      if (problem_)
        Log(LogLevel::kDebug,
            "Device memory comes from cudaMalloc, without virtual memory. " + WhyNoPages());
    }
    return problem_ ? nullptr : pages_.get();
  }

  // These two do not set the pages up, which maps one.
  bool has_only_chunks() const { return pages_ == nullptr || turned_off_ || problem_; }
  bool MappingMayDeadlock() const { return !has_only_chunks() && pages_->MayDeadlock(); }

  // A sentence, once pages() has returned null.
  std::string WhyNoPages() const {
    if (pages_ == nullptr) return "Pinned memory cannot go back and keep its addresses.";
    if (turned_off_) return DescribeFlag(Flag::kGpuBackend) + " turns it off.";
    return "It is not available: " + *problem_;
  }

  bool pages_turned_off() const { return turned_off_; }
  // While none are mapped.
  void TurnPagesOff(bool off) { turned_off_ = off; }

 private:
  std::unique_ptr<PageSource> pages_;
  std::shared_ptr<SystemAllocator> chunks_;
  bool turned_off_ = false;
  bool set_up_ = false;
  std::optional<std::string> problem_;
};

}  // namespace paddle_lite::memory
