#include "framework/io/file/path_hint.h"

#include <algorithm>
#include <filesystem>

#include "framework/io/checkpoint/file_name.h"
#include "platform/base/text.h"

namespace paddle_lite::io {
namespace {

// Whether it is like "gpt2" or "Qwen/Qwen2.5-0.5B", and not within a folder that exists.
bool LooksLikeHubName(const std::string& path) {
  constexpr std::size_t kLongestName = 200;  // The hub allows 96 bytes for each part.
  const std::string lower = ToLower(path);
  if (lower.size() > kLongestName || lower.ends_with(".safetensors") || IsIndexName(lower) ||
      lower.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789._-/") != std::string::npos) {
    return false;
  }
  const std::vector<std::string_view> parts = Split(path, '/');
  const auto is_name = [](std::string_view part) { return !part.empty() && part[0] != '.'; };
  std::error_code ignored;
  return parts.size() <= 2 && std::ranges::all_of(parts, is_name) &&
         !std::filesystem::exists(parts[0], ignored);
}

}  // namespace

std::string PathHint(const std::string& path) {
  if (path.find("://") != std::string::npos) {
    return " It is a URL, and only local files are read and written. Give the path of a copy on a "
           "disk or a mount.";
  }
  if (path.starts_with('~')) {
    return " Only a shell expands '~', and not in quotes or after an option's '='. Write $HOME "
           "there, or give the full path.";
  }
  return {};
}

std::string ModelPathHint(const std::string& path) {
  if (!LooksLikeHubName(path)) return PathHint(path);
  return StrCat(" If it names a model on the Hugging Face hub, run `hf download ", path,
                "` and give the folder that it prints.");
}

}  // namespace paddle_lite::io
