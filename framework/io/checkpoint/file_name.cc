#include "framework/io/checkpoint/file_name.h"

#include <algorithm>
#include <array>

#include "platform/internal.h"

namespace paddle_lite::io {
namespace {

constexpr std::size_t kNone = std::string_view::npos;
constexpr std::string_view kSeparators = ".-_";

// Takes out the last `part`, in any case, that a dot or the end follows. Says if there was one.
bool RemovePart(std::string& name, std::string_view part) {
  const std::size_t at = (ToLower(name) + ".").rfind(StrCat(part, "."));
  if (at != kNone) name.erase(at, part.size());
  return at != kNone;
}

// Where "00001-of-00002" is in a name.
struct Numbers {
  std::size_t begin;
  std::size_t width;  // Of the first.
  std::size_t end;
  FileSplit split;
};

constexpr std::string_view kOf = "-of-";

std::optional<Numbers> FindNumbers(std::string_view name) {
  const std::size_t of = name.rfind(kOf);
  if (of == kNone) return std::nullopt;
  const std::size_t first = name.substr(0, of).find_last_not_of("0123456789") + 1;
  const std::size_t second = of + kOf.size();
  const std::size_t end = std::min(name.find('.', second), name.size());
  const auto number = ParseNumber<std::uint64_t>(name.substr(first, of - first));
  const auto count = ParseNumber<std::uint64_t>(name.substr(second, end - second));
  if (!number || !count || *number > *count) return std::nullopt;
  return Numbers{first, of - first, end, {*number, *count}};
}

// Takes "-00001-of-00002" out of the stem, if it is there.
void ParseNumbers(FileName& name) {
  const std::optional<Numbers> numbers = FindNumbers(name.stem);
  if (!numbers) return;
  std::string before = name.stem.substr(0, numbers->begin);
  if (before.ends_with('-') || before.ends_with('_')) before.pop_back();
  RemovePart(before, name.extension);  // As in model.safetensors-00001-of-00002.safetensors.
  name = {before + name.stem.substr(numbers->end), name.extension, FileName::kShard,
          numbers->split.number, numbers->split.count};
}

// Another form of the same weights. Any other word, such as "final", may name a later version.
bool IsVariant(std::string_view word) {
  constexpr std::array kWords = {"ema", "non_ema", "no_ema", "half", "4bit", "8bit"};
  constexpr std::array kBeforeBits = {"fp", "bf", "nf", "int", "float", "bfloat"};
  const std::size_t digit = word.find_first_of("0123456789");
  return std::ranges::count(kWords, word) > 0 ||
         (digit != kNone && std::ranges::count(kBeforeBits, word.substr(0, digit)) > 0);
}

std::optional<FileName> ParseWith(std::string_view name, std::string_view extension) {
  FileName parsed = {std::string(name), extension};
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
  ParseNumbers(parsed);
  return parsed;
}

}  // namespace

std::optional<FileName> ParseFileName(std::string_view name, Extensions extensions) {
  for (const std::string_view extension : extensions) {
    if (std::optional<FileName> parsed = ParseWith(name, extension)) return parsed;
  }
  return std::nullopt;
}

std::optional<std::string> WithNumbers(std::string_view name, FileSplit numbers) {
  const std::optional<Numbers> found = FindNumbers(name);
  if (!found) return std::nullopt;
  const auto padded = [&](std::uint64_t number) {
    const std::string digits = StrCat(number);
    return std::string(found->width - std::min(found->width, digits.size()), '0') + digits;
  };
  return StrCat(name.substr(0, found->begin), padded(numbers.number), kOf, padded(numbers.count),
                name.substr(found->end));
}

std::optional<std::string_view> PlainStem(std::string_view stem) {
  const std::size_t dot = stem.rfind('.');
  if (dot == kNone) return std::nullopt;
  if (!IsVariant(ToLower(stem.substr(dot + 1)))) return std::nullopt;
  return stem.substr(0, dot);
}

std::optional<std::string_view> StemWithout(std::string_view stem, std::string_view variant) {
  if (stem.size() <= variant.size() || !ToLower(stem).ends_with(ToLower(variant))) {
    return std::nullopt;
  }
  const std::size_t end = stem.size() - variant.size() - 1;
  if (kSeparators.find(stem[end]) == kNone) return std::nullopt;
  const std::string before = ToLower(stem.substr(0, end));
  const std::string last_word = before.substr(before.find_last_of(kSeparators) + 1);
  if (last_word == "non" || last_word == "no") return std::nullopt;  // "non_ema" is not "ema".
  return stem.substr(0, end);
}

bool NamesVariant(std::string_view name, std::string_view variant) {
  for (std::size_t end = 0; end != kNone; end = name.find_first_of(kSeparators, end + 1)) {
    if (StemWithout(name.substr(0, end), variant)) return true;
  }
  return false;
}

bool IsIndexName(std::string_view path) { return ToLower(path).ends_with(".json"); }

}  // namespace paddle_lite::io
