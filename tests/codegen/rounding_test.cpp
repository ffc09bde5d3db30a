#include "kiln/ir/interpret/interpreter.h"
#include "linked.h"

namespace kiln {
namespace {

/// Small whole numbers, whose squares add up exactly in any order.
Array whole_numbers(const Ints& shape) {
  std::vector<double> values(product(shape));
  for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<double>(i * i * 7919 % 61) - 25;
  return Array::of(DType::f32, shape, values);
}

TEST(RoundRows, GivesTheInterpretersBitsForRowsOfAnyLength) {
  for (const int64_t depth : {1, 7, 33, 64, 1301})
    expect_exact(fmt::format(R"(graph(%x: f32[n,{}]) {{
                                  %words = round_rows %x to=i16
                                  %long = round_rows %x to=i16 length=65400
                                  %turned = neg %x
                                  %bytes = round_rows %turned to=u8
                                  return %words, %long, %bytes
                                }})",
                             depth),
                 {whole_numbers({19, depth})});
}

TEST(RoundRows, TakesWindowsAndFollowsAPool) {
  expect_exact(R"(graph(%x: f32[2,5,n,9]) {
                    %windows = view %x shape=[2,3,n,3,9] strides=[45*n,9*n,9,9*n,1] offset=0
                    %of_windows = round_rows %windows to=i16 rank=2
                    %pooled = pool %x reduction=max size=[1,3] strides=[1,1] dilations=[1,1] pad_before=[0,1] pad_after=[0,1]
                    %of_pool = round_rows %pooled to=u8
                    return %of_windows, %of_pool
                  })",
               {whole_numbers({2, 5, 21, 9})});
}

TEST(AttentionInI16, StaysWithinItsScratch) {
  const std::string text = R"(graph(%q: f32[2,s,18], %k: f32[2,t,18], %v: f32[2,t,21]) {
                                %y = attention %q, %k, %v scale=0.001 in_i16=true
                                return %y
                              })";
  const Module module = parse_module(text);
  for (const Cpu* cpu : host_levels()) {
    runtime::Context context(link(text, *cpu));
    for (const auto& [queries, keys] :
         {std::pair<int64_t, int64_t>{1, 1}, {17, 127}, {130, 129}, {9, 9001}}) {
      const std::vector inputs{whole_numbers({2, queries, 18}), whole_numbers({2, keys, 18}),
                               whole_numbers({2, keys, 21})};
      EXPECT_LT(relative_error(Interpreter(module).run(inputs)[0], run_once(context, inputs)[0]), 1e-3)
          << cpu->name;
    }
  }
}

}  // namespace
}  // namespace kiln
