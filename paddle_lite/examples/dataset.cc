#include "dataset.h"

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <cmath>
#include <cstring>
#include <fstream>
#include <map>
#include <optional>
#include <random>
#include <stdexcept>

namespace example {
namespace {

struct Line {
  int number = 0;
  std::vector<std::string> cells;  // Up to the last one that is not empty.
  std::size_t columns = 0;         // With the empty ones.
};

struct Table {
  Line header;  // It has no cells if there is none.
  std::vector<Line> lines;
};

template <typename... Words>
[[noreturn]] void Refuse(const std::string& path, const Words&... words) {
  throw std::runtime_error(((path + ": ") + ... + words));
}

std::string ReadText(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  std::string text;
  std::getline(file, text, '\0');
  if (!file.is_open() && path.starts_with('~')) {
    Refuse(path, "a shell does not expand '~' after an option's '='; write $HOME there.");
  }
  if (!file.is_open() || file.bad()) Refuse(path, std::strerror(errno), ".");
  if (text.starts_with("\x1f\x8b")) Refuse(path, "it is compressed; run gunzip on it first.");
  if (!file.eof()) Refuse(path, "it is not UTF-8 text; save it as CSV in that encoding.");
  return text.substr(text.starts_with("\xEF\xBB\xBF") ? 3 : 0);
}

// The lines that are not empty, cut at each delimiter outside quotes.
std::vector<Line> Split(const std::string& path, const std::string& text, char delimiter) {
  std::vector<Line> lines = {{1, {""}}};
  int number = 1;
  bool quoted = false;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const bool ends_line = text[i] == '\n' || (text[i] == '\r' && text[i + 1] != '\n');
    number += ends_line;
    if (text[i] == '"') {
      quoted = !quoted;
    } else if (!quoted && ends_line) {
      lines.push_back({number, {""}});
    } else if (!quoted && text[i] == delimiter) {
      lines.back().cells.emplace_back();
    } else {
      lines.back().cells.back() += text[i];
    }
  }
  if (quoted)
    Refuse(path, "line ", std::to_string(lines.back().number),
           " opens a quote that is never closed.");
  for (Line& line : lines) {
    for (std::string& cell : line.cells) {
      cell.erase(cell.find_last_not_of(" \t\r") + 1).erase(0, cell.find_first_not_of(" \t"));
    }
    line.columns = line.cells.size();
    while (!line.cells.empty() && line.cells.back().empty()) line.cells.pop_back();
  }
  std::erase_if(lines, [](const Line& line) { return line.cells.empty(); });
  return lines;
}

// Cut by the delimiter that gives the last line the most cells.
Table ReadTable(const std::string& path) {
  const std::string text = ReadText(path);
  std::vector<Line> lines;
  for (const char delimiter : {'\t', ';', ','}) {
    std::vector<Line> cut = Split(path, text, delimiter);
    if (cut.empty()) Refuse(path, "it is empty.");
    if (lines.empty() || cut.back().columns > lines.back().columns) lines = cut;
  }
  // A header may hold numbers too, so it is known by a last cell that no row has as its label.
  const Line first = lines.front();
  const auto same = [&](const Line& line) { return line.cells.back() == first.cells.back(); };
  if (std::ranges::count_if(lines, same) > 1) return {{}, lines};
  return {first, {lines.begin() + 1, lines.end()}};
}

std::optional<double> ParseNumber(const std::string& cell) {
  const char* const end = cell.data() + cell.size();
  double value = NAN;
  if (std::from_chars(cell.data() + cell.starts_with('+'), end, value).ptr != end) return {};
  return std::abs(value) < 1e38 ? std::optional(value) : std::nullopt;
}

// Checks that every row ends with a label in the same column, and returns how many columns that is.
std::size_t CheckColumns(const std::string& path, const Table& table) {
  const Line& typical = table.lines[table.lines.size() / 2];
  const std::vector<std::string>& names = table.header.cells;
  // An empty last column holds missing labels if the header names it, and else nothing.
  const bool named = names.size() > typical.cells.size();
  const std::size_t width = named ? names.size() : typical.cells.size();
  const auto check = [&](const Line& line) {
    if (line.cells.size() == width) return;
    const std::string where = "line " + std::to_string(line.number);
    if (line.cells.size() < width && (named || line.columns >= width)) {
      Refuse(path, where, " has no label in column ", std::to_string(width),
             names.size() == width ? ", '" + names.back().substr(0, 40) + "'." : ".");
    }
    Refuse(path, where, " has ", std::to_string(line.cells.size()), " columns, and others have ",
           std::to_string(width), ".");
  };
  // A header that is one name short may be a row, or may stand over row numbers.
  if (names.size() + 1 == width && width > 2) check(table.header);
  std::ranges::for_each(table.lines, check);

  const auto may_lack_label = [&](const Line& line) {
    return line.columns > width && ParseNumber(line.cells.back());
  };
  const bool names_label = names.size() == width && !may_lack_label(table.header);
  if (!names_label && std::ranges::all_of(table.lines, may_lack_label)) {
    Refuse(path, "column ", std::to_string(width + 1), " is empty, and the label comes last. ",
           "Fill it in or, if the column before holds the labels, remove it.");
  }
  return width;
}

void Standardise(Dataset& data) {
  for (int i = 0; i < data.features; ++i) {
    double mean = 0, variance = 0;
    for (const Row& row : data.train) mean += row.features[i];
    mean /= data.train.size();
    for (const Row& row : data.train) variance += std::pow(row.features[i] - mean, 2);
    const double scale = variance > 0 ? std::sqrt(data.train.size() / variance) : 0;
    for (std::vector<Row>* rows : {&data.train, &data.held_out}) {
      for (Row& row : *rows) row.features[i] = (row.features[i] - mean) * scale;
    }
  }
}

}  // namespace

Dataset ReadDataset(const std::string& path) {
  const Table table = ReadTable(path);
  const std::vector<Line>& lines = table.lines;
  if (lines.size() < 5) Refuse(path, "it has fewer than 5 rows of data.");
  const std::size_t width = CheckColumns(path, table);
  // pandas and R put the row numbers under an empty name.
  const std::size_t first = !table.header.cells.empty() && table.header.cells[0].empty() ? 1 : 0;
  if (width < first + 2) {
    Refuse(path, "it has one column. Separate the features and the label by commas.");
  }
  const std::size_t features = width - first - 1;

  std::vector<Row> rows;
  std::map<std::string, int> classes, counts;
  for (const Line& line : lines) ++counts[line.cells.back()];
  for (const auto& [number, cells, columns] : lines) {
    const std::string where = "line " + std::to_string(number);
    Row& row = rows.emplace_back();
    row.label = classes.emplace(cells.back(), classes.size()).first->second;
    for (std::size_t i = first; i + 1 < width; ++i) {
      const std::optional<double> value = ParseNumber(cells[i]);
      if (!value) {
        Refuse(path, where, ", column ", std::to_string(i + 1), " holds '", cells[i].substr(0, 40),
               "'. After at most one header, rows have numbers such as -1.5, and the label last.");
      }
      row.features.push_back(*value);
    }
    if (counts[cells.back()] == 1) {
      Refuse(path, where, " alone has the label '", cells.back().substr(0, 40),
             "'. Check its spelling, and that the last column holds classes.");
    }
  }
  if (classes.size() < 2) Refuse(path, "every row has the same label in its last column.");

  std::mt19937 random;  // std::shuffle would differ between standard libraries.
  for (std::size_t i = 1; i < rows.size(); ++i) std::swap(rows[i], rows[random() % (i + 1)]);
  const auto cut = rows.end() - std::ssize(rows) / 5;
  Dataset data = {{rows.begin(), cut}, {cut, rows.end()}};
  data.features = features;
  data.classes = classes.size();
  Standardise(data);
  return data;
}

}  // namespace example
