#include "framework/io/formats/json.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <vector>

#include "platform/internal.h"

namespace paddle_lite::io {
namespace {

using enum JsonValue::Kind;
using nlohmann::json;

// The library's SAX interface.
class Walker {
 public:
  Walker(std::string_view subject, FunctionRef<void(JsonPath, const JsonValue&)> visit)
      : subject_(subject), visit_(visit) {}

  bool null() { return Visit({kNull}); }
  bool boolean(bool /*value*/) { return Visit({kOther}); }
  bool number_integer(std::int64_t /*negative*/) { return Visit({kOther}); }
  bool number_unsigned(std::uint64_t value) {
    return Visit({value <= INT64_MAX ? kCount : kOther, {}, static_cast<std::int64_t>(value)});
  }
  bool number_float(double /*value*/, const std::string& /*text*/) { return Visit({kOther}); }
  bool string(const std::string& text) { return Visit({kString, text}); }
  bool binary(const json::binary_t& /*value*/) { return Visit({kOther}); }

  bool start_object(std::size_t /*size*/) { return Enter(kObject); }
  bool start_array(std::size_t /*size*/) { return Enter(kArray); }
  bool end_object() { return Leave(); }
  bool end_array() { return Leave(); }
  bool key(const std::string& key) {
    path_.back() = key;
    return true;
  }

  bool parse_error(std::size_t position, const std::string& /*token*/,
                   const json::exception& error) {
    // Drop the exception's id in front, and the token behind, which can be as long as the text.
    std::string_view why = error.what();
    why.remove_prefix(why.find("] ") + 2);
    why = why.substr(0, std::min<std::size_t>(why.find("; last read"), 200));
    Fail(ErrorCode::kInvalidArgument, subject_, " is not valid JSON at byte ", position, " (",
         Escape(why), ").");
  }

 private:
  bool Visit(const JsonValue& value) {
    visit_(path_, value);
    return true;
  }
  bool Enter(JsonValue::Kind kind) {
    if (path_.size() == kMaxJsonDepth) {
      Fail(ErrorCode::kInvalidArgument, subject_, " nests JSON more than ", kMaxJsonDepth,
           " deep.");
    }
    Visit({kind});
    path_.emplace_back();
    return true;
  }
  bool Leave() {
    path_.pop_back();
    return true;
  }

  std::string_view subject_;
  FunctionRef<void(JsonPath, const JsonValue&)> visit_;
  std::vector<std::string> path_;
};

// The parser takes a zero for the end, and ignores the rest. It also holds up to six copies of all
// that it has read since a string last began, in which a control character takes eight bytes.
void CheckBytes(std::string_view text, std::string_view subject) {
  if (const std::size_t zero = text.find('\0'); zero != std::string_view::npos) {
    Fail(ErrorCode::kInvalidArgument, subject, " is not valid JSON: byte ", zero + 1, " is zero.");
  }
  bool in_string = false;
  for (std::size_t begin = 0; begin < text.size(); in_string = !in_string) {
    std::size_t end = begin;
    while (end < text.size() && text[end] != '"') end += in_string && text[end] == '\\' ? 2 : 1;
    if (in_string && end - begin > kMaxJsonStringBytes) {
      Fail(ErrorCode::kOutOfRange, subject, " has a string of more than ", kMaxJsonStringBytes,
           " bytes, at byte ", begin, ".");
    }
    if (!in_string && end - begin > kMaxJsonGapBytes) {
      Fail(ErrorCode::kOutOfRange, subject, " has more than ", kMaxJsonGapBytes,
           " bytes in a row outside any string, from byte ", begin + 1, ".");
    }
    begin = end + 1;
  }
}

}  // namespace

void WalkJson(std::string_view text, std::string_view subject,
              FunctionRef<void(JsonPath, const JsonValue&)> visit) {
  text = text.substr(0, text.find_last_not_of(" \t\r\n") + 1);  // Padding may be of any length.
  CheckBytes(text, subject);
  Walker walker(subject, visit);
  json::sax_parse(text.data(), text.data() + text.size(), &walker);
}

std::string ToJsonString(std::string_view text) {
  std::string quoted;
  try {
    quoted = json(text).dump();
  } catch (const json::type_error&) {
    Fail(ErrorCode::kInvalidArgument, Quote(text), " is not valid UTF-8, which the format needs.");
  }
  if (quoted.size() - 2 > kMaxJsonStringBytes) {
    Fail(ErrorCode::kOutOfRange, Quote(text), " takes ", quoted.size() - 2,
         " bytes in JSON, and a string may take ", kMaxJsonStringBytes,
         ". Store it as a tensor, or split it.");
  }
  return quoted;
}

std::string ToLossyJsonString(std::string_view text) {
  return json(text).dump(-1, ' ', /*ensure_ascii=*/false, json::error_handler_t::replace);
}

std::string ToValidUtf8(std::string_view text) {
  const auto is_ascii = [](char byte) { return (byte & 0x80) == 0; };
  if (std::ranges::all_of(text, is_ascii)) return std::string(text);
  return json::parse(ToLossyJsonString(text)).get<std::string>();
}

}  // namespace paddle_lite::io
