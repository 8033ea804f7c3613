// Reading text a line at a time, however an editor saved it.
#pragma once

#include <algorithm>
#include <array>
#include <istream>
#include <string_view>
#include <utility>

#include "platform/internal.h"

namespace paddle_lite::tools {

inline constexpr std::size_t kLongestTraceLine = 4096;

// Removes the first word from `text`. It is empty if there is none.
inline std::string_view TakeWord(std::string_view& text) {
  const auto is_space = [](char letter) { return letter == ' ' || letter == '\t'; };
  const auto* begin = std::find_if_not(text.begin(), text.end(), is_space);
  const auto* end = std::find_if(begin, text.end(), is_space);
  text = {end, text.end()};
  return {begin, end};
}

class Lines {
 public:
  Lines(std::istream& input, std::string_view name) : input_(input), name_(name) {}

  // Moves to the next line. False at the end.
  bool Next() {
    if (std::exchange(again_, false)) return true;
    if (!whole_) return false;
    ++number_;
    input_.getline(buffer_.data(), buffer_.size());
    if (input_.bad()) Refuse("the file cannot be read.");
    whole_ = input_.good();
    text_ = std::string_view(buffer_.data(), input_.gcount() - (whole_ ? 1 : 0));
    if (number_ == 1 && (text_.starts_with("\xFF\xFE") || text_.starts_with("\xFE\xFF"))) {
      Refuse("the file is UTF-16. Save it as UTF-8.");
    }
    for (const char* magic : {"\x1F\x8B", "\xFD\x37zXZ", "\x28\xB5\x2F\xFD"}) {  // gzip, xz, zstd.
      if (number_ == 1 && text_.starts_with(magic)) {
        Refuse("the file is compressed. Unpack it, or pipe it to --trace=/dev/stdin.");
      }
    }
    if (number_ == 1 && text_.starts_with("\xEF\xBB\xBF")) text_.remove_prefix(3);
    text_ = Trim(text_);
    if (text_.find('\r') != std::string_view::npos) {
      Refuse("lines end in a lone CR. Save the file with LF or CRLF.");
    }
    if (!whole_ && !input_.eof() && !(ends_at_zeros_ && text_.ends_with('\0'))) {
      Refuse("the line is longer than ", kLongestTraceLine, " bytes.");
    }
    return whole_ || !text_.empty();
  }
  // Has Next stay on this line once.
  void Again() { again_ = true; }
  // A long run of zeros then ends the input. A crashed machine leaves one for unwritten data.
  void EndAtZeros() { ends_at_zeros_ = true; }

  // Without the spaces around it.
  std::string_view text() const { return text_; }
  std::size_t number() const { return number_; }
  // Whether a line break ends it.
  bool whole() const { return whole_; }

  template <typename... Parts>
  [[noreturn]] void Refuse(const Parts&... parts) const {
    Fail(ErrorCode::kInvalidArgument, Escape(name_), ":", number_, ": ", parts...);
  }
  [[noreturn]] void RefuseEmpty() const {
    Fail(ErrorCode::kInvalidArgument, Escape(name_), " has no events.");
  }

 private:
  std::istream& input_;
  std::string_view name_;
  std::array<char, kLongestTraceLine + 1> buffer_ = {};
  std::string_view text_;
  std::size_t number_ = 0;
  bool whole_ = true;
  bool again_ = false;
  bool ends_at_zeros_ = false;
};

}  // namespace paddle_lite::tools
