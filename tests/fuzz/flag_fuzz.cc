// The input is NAME=VALUE.
#include <cstdlib>

#include "platform/base/flag_table.h"
#include "platform/flags.h"
#include "tests/fuzz/fuzz.h"

namespace paddle_lite::fuzz {
namespace {

// For a flag that takes a number, compares with the C library's reading and the published range.
void CheckNumber(const FlagInfo& flag, const std::string& given, const std::string& kept) {
  if (!flag.range.starts_with("a ")) return;
  const double number = std::strtod(kept.c_str(), nullptr);
  Require(number == std::strtod(given.c_str(), nullptr), "a number keeps its value");
  const double most = std::stod(flag.range.substr(flag.range.rfind(' ')));
  Require(!kept.starts_with('-') && number <= most, "a number is within its range");
}

}  // namespace

bool Check(std::string_view input) {
  static const std::vector<FlagInfo> flags = ListFlags();
  SetFlagListener(nullptr);  // Whether a limit can apply depends on the machine.
  const std::size_t equals = input.find('=');
  const std::string_view name = input.substr(0, equals);
  const std::string_view value = input.substr(equals + 1);
  for (const FlagInfo& flag : flags) {
    if (flag.name != name) continue;
    SetFlag(name, flag.default_value);
    if (!Accepts([&] { SetFlag(name, value); })) {
      Require(GetFlag(name) == flag.default_value, "a refused value changes nothing");
      return false;
    }
    const std::string kept = GetFlag(name);
    CheckNumber(flag, std::string(value), kept);
    SetFlag(name, flag.default_value);
    SetFlag(name, kept);
    Require(GetFlag(name) == kept, "a value reads back");
    return true;
  }
  Require(!Accepts([&] { SetFlag(name, value); }), "only listed flags can be set");
  return false;
}

}  // namespace paddle_lite::fuzz
