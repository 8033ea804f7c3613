// The labels that memory::Scope keeps for each thread.
#pragma once

#include <string_view>

namespace paddle_lite::memory {

// Whether new scopes take effect. They do at first, since a recording starts with the first pool.
void KeepLabels(bool keep);

// This thread's scopes, outermost first. Valid until the thread begins another.
std::string_view CurrentLabel();

}  // namespace paddle_lite::memory
