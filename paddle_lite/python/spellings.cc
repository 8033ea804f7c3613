#include "paddle_lite/python/spellings.h"

#include <algorithm>
#include <cctype>

namespace paddle_lite::python {
namespace {

struct Spelling {
  std::string_view cpp;
  std::string_view python;
};

// The first that matches whole words applies, so phrases come before their names.
constexpr Spelling kSpellings[] = {
    {", or declare a read with data<const T>", ""},
    {"Link the CMake target paddle_lite::mpi, or make the group with ProcessGroup::FromCallbacks",
     "Make the group with paddle_lite.torch.group_from_torch"},
    {"LOCAL_WORLD_SIZE and paddle_lite::mpi", "paddle_lite.torch.group_from_torch"},
    {"a HostView", "a host view"},
    {"a Clone", "a clone()"},
    {"give Add", "give add()"},
    {"Wake the arena first", "Call the arena's wake() first"},
    {"Sleep or Wake", "sleep() or wake()"},
    {"Reload brings", "reload() brings"},
    {"To(CPUPlace())", "to('cpu')"},
    {"HostView()", "host_view()"},
    {"Contiguous()", "contiguous()"},
    {"memory::SetLimit", "set_memory_limit"},
    {"memory::Release", "release_memory"},
    {"reader's names()", "reader's `names`"},
    {"LoadCheckpoint", "load"},
    {"ProcessGroup::FromCallbacks", "paddle_lite.torch.group_from_torch"},
    {"GroupOptions::timeout", "the group's timeout"},
    {"IndexSelect or IndexCopy", "index_select or index_copy_"},
    {"IndexCopy", "index_copy_"},
    {"Concat", "concat"},
    {"Matmul", "matmul"},
    {"with To", "with to()"},
    {"AllReduce", "all_reduce"},
    {"ReduceScatter", "reduce_scatter"},
    {"Reduce", "reduce"},
    {"AllGather", "all_gather"},
    {"Gather", "gather"},
    {"Scatter", "scatter"},
    {"AllToAll", "all_to_all"},
    {"Send", "send"},
    {"Recv", "recv"},
    {"SymmetricEmpty", "symmetric_empty"},
    {"Rendezvous", "rendezvous"},
    {"MulticastPointer", "multicast_pointer"},
    {"PutSignal", "put_signal"},
    {"WaitSignal", "wait_signal"},
    {"AllGatherMatmul", "all_gather_matmul"},
    {"MatmulReduceScatter", "matmul_reduce_scatter"},
    {"Broadcast", "broadcast"},
    {"Barrier", "barrier"},
    {"Subgroup", "subgroup"},
    {"GlobalNorm", "global_norm"},
    {"SaveState", "save_state"},
    {"LoadState", "load_state"},
};

bool IsLetter(std::string_view text, std::size_t at) {
  return at < text.size() && std::isalnum(static_cast<unsigned char>(text[at])) != 0;
}

// Whether `at` lies between two letters of one word.
bool SplitsWord(std::string_view text, std::size_t at) {
  return at > 0 && IsLetter(text, at - 1) && IsLetter(text, at);
}

// The length of the quotation that starts at `at`, or 0. An apostrophe neither starts nor ends one.
std::size_t QuotationAt(std::string_view text, std::size_t at) {
  if (text[at] != '\'' || (at > 0 && IsLetter(text, at - 1))) return 0;
  for (std::size_t end = at + 1; end < text.size(); ++end) {
    if (text[end] == '\'' && !IsLetter(text, end + 1)) return end + 1 - at;
  }
  return 0;
}

const Spelling* SpellingAt(std::string_view text, std::size_t at) {
  if (SplitsWord(text, at)) return nullptr;
  for (const Spelling& spelling : kSpellings) {
    if (text.substr(at).starts_with(spelling.cpp) && !SplitsWord(text, at + spelling.cpp.size())) {
      return &spelling;
    }
  }
  return nullptr;
}

}  // namespace

std::string SpellAsPython(std::string_view message) {
  std::string result;
  std::size_t at = 0;
  while (at < message.size()) {
    if (const Spelling* spelling = SpellingAt(message, at)) {
      result += spelling->python;
      at += spelling->cpp.size();
      continue;
    }
    const std::size_t length = std::max<std::size_t>(1, QuotationAt(message, at));
    result += message.substr(at, length);
    at += length;
  }
  return result;
}

}  // namespace paddle_lite::python
