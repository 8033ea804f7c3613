#include "framework/io/checkpoint/file_name.h"

#include <algorithm>
#include <array>

#include "platform/internal.h"

namespace paddle_lite::io {
namespace {

constexpr std::size_t kNone = std::string_view::npos;

// Takes out the last `part`, in any case, that a dot or the end follows. Says if there was one.
bool RemovePart(std::string& name, std::string_view part) {
  const std::size_t at = (ToLower(name) + ".").rfind(StrCat(part, "."));
  if (at != kNone) name.erase(at, part.size());
  return at != kNone;
}

// Takes "-00001-of-00002" out of the stem, if it is there.
void ParseNumbers(FileName& name, std::string_view extension) {
  constexpr std::string_view kOf = "-of-";
  const std::string_view stem = name.stem;
  const std::size_t of = stem.rfind(kOf);
  if (of == kNone) return;
  const std::size_t first = stem.substr(0, of).find_last_not_of("0123456789") + 1;
  const std::size_t second = of + kOf.size();
  const std::size_t end = std::min(stem.find('.', second), stem.size());
  const auto number = ParseNumber<std::uint64_t>(stem.substr(first, of - first));
  const auto count = ParseNumber<std::uint64_t>(stem.substr(second, end - second));
  if (!number || !count || *number > *count) return;
  std::string before(stem.substr(0, first));
  if (before.ends_with('-') || before.ends_with('_')) before.pop_back();
  RemovePart(before, extension);  // As in model.safetensors-00001-of-00002.safetensors.
  name = {StrCat(before, stem.substr(end)), FileName::kShard, *number, *count};
}

// Another form of the same weights. Any other word, such as "final", may name a later version.
bool IsVariant(std::string_view word) {
  constexpr std::array kWords = {"ema", "non_ema", "no_ema", "half", "4bit", "8bit"};
  constexpr std::array kBeforeBits = {"fp", "bf", "nf", "int", "float", "bfloat"};
  const std::size_t digit = word.find_first_of("0123456789");
  return std::ranges::count(kWords, word) > 0 ||
         (digit != kNone && std::ranges::count(kBeforeBits, word.substr(0, digit)) > 0);
}

}  // namespace

std::optional<FileName> ParseFileName(std::string_view name, std::string_view extension) {
  FileName parsed = {std::string(name)};
  if (IsIndexName(name)) {
    parsed.kind = FileName::kIndex;
    RemovePart(parsed.stem, ".json");
    if (!RemovePart(parsed.stem, ".index") || !RemovePart(parsed.stem, extension)) {
      return std::nullopt;
    }
    return parsed;
  }
  if (!ToLower(name).ends_with(extension)) return std::nullopt;
  RemovePart(parsed.stem, extension);
  ParseNumbers(parsed, extension);
  return parsed;
}

std::optional<std::string_view> PlainStem(std::string_view stem) {
  const std::size_t dot = stem.rfind('.');
  if (dot == kNone) return std::nullopt;
  if (!IsVariant(ToLower(stem.substr(dot + 1)))) return std::nullopt;
  return stem.substr(0, dot);
}

bool IsIndexName(std::string_view path) { return ToLower(path).ends_with(".json"); }

}  // namespace paddle_lite::io
