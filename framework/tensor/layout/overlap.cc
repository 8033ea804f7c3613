#include "framework/tensor/layout/overlap.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <span>
#include <vector>

#include "framework/tensor/tracking/operand.h"
#include "platform/internal.h"

namespace paddle_lite {
namespace {

// About a millisecond. Views of one tensor need a few steps, and past this the answer is yes.
constexpr int kMostSearchSteps = 100'000;

// Any multiple of `step` from 0 to `most` times it.
struct Term {
  std::int64_t step;
  std::int64_t most;
};

void AddTerms(const Tensor& tensor, std::int64_t unit, std::vector<Term>& terms) {
  for (int i = 0; i < tensor.rank(); ++i) {
    const std::int64_t dim = tensor.dims()[i];
    if (dim > 1) terms.push_back({std::abs(tensor.strides()[i]) * unit, dim - 1});
  }
}

void SortLargestFirst(std::vector<Term>& terms) {
  std::sort(terms.begin(), terms.end(), [](Term a, Term b) { return a.step > b.step; });
}

// Whether the terms, which reach `reach` together, can add up to `target`. Views of one tensor
// leave a choice or two at each level.
bool CanSum(std::span<const Term> terms, std::int64_t reach, std::int64_t target, int& budget) {
  if (terms.empty()) return target == 0;
  // What the large steps' common divisor leaves over, the small ones have to make up.
  std::int64_t divisor = 0;
  std::int64_t rest = reach;
  for (const Term term : terms) {
    divisor = std::gcd(divisor, term.step);
    rest -= term.step * term.most;
    if (target % divisor > rest) return false;
  }
  const auto [step, most] = terms.front();
  reach -= step * most;
  const std::int64_t least = target <= reach ? 0 : DivideUp(target - reach, step);
  for (std::int64_t times = least; times <= std::min(most, target / step); ++times) {
    if (--budget < 0 || CanSum(terms.subspan(1), reach, target - times * step, budget)) return true;
  }
  return false;
}

}  // namespace

bool OverlapsItself(const Tensor& tensor) {
  if (tensor.is_contiguous()) return false;
  std::vector<Term> terms;
  AddTerms(tensor, 1, terms);
  SortLargestFirst(terms);
  std::reverse(terms.begin(), terms.end());
  std::int64_t reach = 0;
  for (const Term term : terms) {
    if (term.step <= reach) return true;
    reach += term.step * term.most;
  }
  return false;
}

void RefuseSelfOverlap(const Tensor& tensor, std::string_view what) {
  if (!OverlapsItself(tensor)) return;
  Fail(ErrorCode::kInvalidArgument, what, " cannot be written: with shape ", tensor.dims(),
       " and strides ", tensor.strides(), ", its elements may share memory.");
}

bool Overlap(const Tensor& a, const Tensor& b) {
  const ByteRange first = Operand::Read(a).access().range;
  const ByteRange second = Operand::Read(b).access().range;
  if (a.numel() == 0 || b.numel() == 0 || !first.Overlaps(second)) return false;
  // A byte of `a` counted up from its start meets a byte of `b` counted down from its end.
  std::vector<Term> all;
  for (const Tensor* tensor : {&a, &b}) {
    const auto width = static_cast<std::int64_t>(SizeOf(tensor->dtype()));
    AddTerms(*tensor, width, all);
    all.push_back({1, width - 1});
  }
  SortLargestFirst(all);
  std::vector<Term> terms;
  std::int64_t reach = 0;
  for (const Term term : all) {
    if (term.step == 0) continue;
    if (terms.empty() || terms.back().step != term.step) terms.push_back({term.step, 0});
    terms.back().most += term.most;
    reach += term.step * term.most;
  }
  int budget = kMostSearchSteps;
  return CanSum(terms, reach, static_cast<std::int64_t>(second.end - 1 - first.begin), budget);
}

}  // namespace paddle_lite
