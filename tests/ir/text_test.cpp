#include "helpers.h"
#include "kiln/ir/primitives/generators.h"

namespace kiln {
namespace {

using testing::HasSubstr;
using testing::Not;

std::string reprinted(std::string_view text) { return to_text(parse_module(text)); }

Graph returning(const std::vector<Literal>& constants) {
  Graph graph;
  Values outputs;
  for (const Literal& constant : constants)
    outputs.push_back(graph.add(Constant{constant}, {}, "")->result());
  graph.set_outputs(outputs);
  return graph;
}

const Literal& output_constant(const Graph& graph, size_t output) {
  return graph.outputs()[output]->made_by<Constant>()->value;
}

constexpr std::string_view by_hand = R"(dim n in 1:8
graph(%x: f32[n,3,4]) {
  %a = transpose %x permutation=[1,0,2]
  %c = constant value=f32[1,1,4] [1, 2.5, 0.1, 1e-8]
  %b = broadcast %c shape=[3,n,4]
  %d = add %a, %b from "layer.0"
  return %d
}
)";

TEST(Text, PrintsWhatMayBeLeftOut) {
  EXPECT_EQ(reprinted(by_hand), R"(dim n in 1:8
graph main(%x: f32[n,3,4]) {
  %0: f32[3,n,4] = transpose %x permutation=[1,0,2]
  %1: f32[1,1,4] = constant value=f32[1,1,4] [1, 2.5, 0.1, 1e-08]
  %2: f32[3,n,4] = broadcast %1 shape=[3,n,4]
  %3: f32[3,n,4] = add %0, %2 from "layer.0"
  return %3
}
)");
}

TEST(Text, RoundTripsAVariedModule) {
  const Module module = varied_module(), again = parse_module(to_text(module));
  EXPECT_EQ(to_text(again), to_text(module));
  for (size_t i = 0; i < 2; ++i)
    EXPECT_TRUE(same_computation(module.entries[i].graph, again.entries[i].graph));
  EXPECT_THAT(again.entries[0].input_names, testing::ElementsAre("a/b:0", "0"));
  EXPECT_THAT(again.entries[0].output_names, testing::ElementsAre("the sum", "output1", "output0"));
  EXPECT_EQ(again.entries[0].graph.nodes().front()->source(), "é \"q\" \\ \n");
  EXPECT_EQ(again.entries[0].graph.checks().front().source, "model.py:3");
  EXPECT_EQ(again.entries[0].graph.inputs()[0]->shape()[0].bounds(), (Bounds{1, 8}));
  EXPECT_EQ(again.entries[1].graph.inputs()[0]->shape()[0].bounds(), (Bounds{0, 3}));
  EXPECT_EQ(again.variables[0].name, "step count");
}

TEST(Text, RoundTripsAnyBitsOfEveryElementType) {
  Random random(1);
  for (int dtype = 0; dtype < dtype_count; ++dtype)
    for (const int64_t size : {0, 1, 1, 1, 2, 7, 64, 65, 66, 67}) {
      const Array array = random.bits(static_cast<DType>(dtype), {size});
      const std::string text = to_text(returning({array}));
      EXPECT_TRUE(output_constant(parse_graph(text), 0).array() == array) << text;
    }
}

TEST(Text, RoundTripsNamesOfAnyBytesButNul) {
  std::string name;
  for (int byte = 1; byte < 256; ++byte) name += static_cast<char>(byte);
  Module module = parse_module("graph(%x: f32[]) { return %x }");
  module.entries[0].name = name;
  module.entries[0].input_names = {name};
  module.entries[0].output_names = {""};
  const Module again = parse_module(to_text(module));
  EXPECT_EQ(again.entries[0].name, name);
  EXPECT_EQ(again.entries[0].input_names[0], name);
  EXPECT_EQ(again.entries[0].output_names[0], "");
}

TEST(Text, RoundTripsRandomDimensions) {
  Random random(2);
  const std::vector<Dim> symbols{Dim::symbol("min", {1, 9}), Dim::symbol("from"),
                                 Dim::symbol("a b", {-3, 3})};
  for (int i = 0; i < 2000; ++i) {
    Graph graph;
    graph.add_input({DType::f32, symbols});
    graph.set_outputs(graph.add(Iota{{}, {}, random.dim(symbols, 4)}, {}, "here")->results());
    ASSERT_TRUE(same_computation(parse_graph(to_text(graph)), graph)) << to_text(graph);
  }
}

TEST(Text, ALargeConstantIsStoredOnceAndStaysShared) {
  const Literal large = Random(3).bits(DType::f32, {20000});
  const std::string text = to_text(returning({large, large}));
  EXPECT_THAT(text, Not(HasSubstr("@1")));
  const Graph graph = parse_graph(text);
  EXPECT_TRUE(output_constant(graph, 0) == output_constant(graph, 1));
}

TEST(Text, DataIsStandardBase64) {
  const Graph graph =
      parse_graph("graph() {\n %c = constant value=u8[4] @w\n return %c }\n@w = \"AQL7/w==\"");
  EXPECT_EQ(output_constant(graph, 0).array().values<int64_t>(), (Ints{1, 2, 251, 255}));
}

TEST(Text, ElidedConstantsAreNotComputedAndDoNotParse) {
  const Literal recipe({DType::f32, {100}}, []() -> Array { fail("computed"); }, 1);
  const std::string text = to_text(returning({recipe}), {.large_constants = false});
  EXPECT_EQ(error_of([&] { parse_module(text); }),
            "2:42: this text was printed without its large constants, so it cannot be read");
}

TEST(Text, SourcesCanBeLeftOut) {
  EXPECT_THAT(to_text(varied_module(), {.sources = false}), Not(HasSubstr("from")));
}

TEST(Text, ANodeInAFileIsNamedAfterItsLine) {
  const Module module = parse_module(by_hand, "net.txt");
  EXPECT_EQ(module.entries[0].graph.nodes().front()->source(), "net.txt:3");
  EXPECT_EQ(module.entries[0].graph.nodes().back()->source(), "layer.0");
}

TEST(Text, ByteOrderMarkLineEndsAndCommentsChangeNothing) {
  for (const std::string_view line_end : {"\r\n", "\r", "\t# é \" {\n\n", " // %y\r\n"}) {
    std::string text = "\xef\xbb\xbf";
    for (const char c : by_hand) text += c == '\n' ? line_end : std::string_view(&c, 1);
    EXPECT_EQ(reprinted(text), reprinted(by_hand));
  }
}

TEST(Text, ErrorsInNodesGiveTheirPlace) {
  const std::pair<std::string, std::string> cases[] = {
      {"%y = frobnicate %x", "2:6: there is no primitive 'frobnicate'"},
      {"%y = neg %z", "2:10: %z is not defined"},
      {"%x = neg %x", "2:1: %x is defined twice"},
      {"%y: f32[3] = neg %x", "2:1: %y is f32[2], not f32[3]"},
      {"neg %x", "2:1: neg gives 1 results, not 0"},
      {"%y = add %x", "2:6: add(f32[2]): expected 2 operands, got 1"},
      {"%y = add %x %x", "2:13: expected an attribute or the end of the line, got '%x'"},
      {"%y = softmax %x axis=0", "2:17: softmax has no attribute \"axis\"; it has axes, log"},
      {"%y = softmax %x log=true log=true", "2:26: log is given twice"},
      {"%y = softmax %x log=1", "2:21: expected true or false, got '1'"},
      {"%y = softmax %x axes=[0.5]", "2:23: 0.5 is not a value of type i64"},
      {"%y = reduce %x reduction=mean", "2:26: expected sum, product, min or max, got 'mean'"},
      {"%y = cast %x to=float", "2:17: expected an element type such as f32, got 'float'"},
      {"%y = constant value=u8[1] [256]", "2:28: 256 is not a value of type u8"},
      {"%y = constant value=bool[1] [2]", "2:30: 2 is not a value of type bool"},
      {"%y = constant value=f16[1] [1e5]", "2:29: 1e5 is not a value of type f16"},
      {"%y = constant value=f32[3] [1, 2]", "2:28: f32[3] needs 3 values, got 2"},
      {"%y = constant value=f32[n] [1]", "2:21: a constant needs a fixed shape, not f32[n]"},
      {"%y = constant value=f32[1] @0", "2:28: @0 is not defined"},
      {"%y = empty shape=[4294967296*4294967296]",
       "2:30: the size 4294967296 * 4294967296 does not fit in 64 bits"},
      {"%y = neg %x from \"é\" ?", "2:22: unexpected character '?'"},
      {"%y = neg %x from \"a", "2:18: the string does not end on its line"},
      {"check 3 <= 2 \"no room\"", "2:1: no room (needs 3 <= 2)"},
  };
  for (const auto& [line, message] : cases) {
    const std::string text = "graph(%x: f32[2]) {\r\n" + line + "\r\nreturn }";
    EXPECT_EQ(error_of([&] { parse_module(text, "a.txt"); }), "a.txt:" + message);
  }
}

TEST(Text, ErrorsOutsideNodesGiveTheirPlace) {
  const std::pair<std::string, std::string> cases[] = {
      {"", ":1:1: expected 'graph', got the end of the text"},
      {"graph() {", ":1:10: expected a node or 'return', got the end of the text"},
      {"dim n in 5:2", ":1:5: dimension n cannot lie between 5 and 2"},
      {"dim n dim n", ":1:11: dim n is declared twice"},
      {"graph() { return }\ndim n in 1:2", ":2:5: a dim must come before the graphs that use it"},
      {"variable v = f32[2] @0\n@0 = \"AAAA\"", ":2:6: f32[2] needs 8 bytes, got 3"},
      {"variable v = u8[3] @0\n@0 = \"AA-A\"", ":2:6: the data is not base64"},
      {"graph() { return } graph() { return }", ": two entry points are named 'main'"},
      {R"(graph "a\x00b"() { return })", ": one of the entry points has a NUL in its name, after 'a'"},
  };
  for (const auto& [text, message] : cases)
    EXPECT_EQ(error_of([&] { parse_module(text, "a.txt"); }), "a.txt" + message);
}

TEST(Text, NestingIsLimitedAndLongProductsAreReadToTheEnd) {
  const auto error_repeating = [](std::string text, std::string_view piece) {
    for (int i = 0; i < 100000; ++i) text += fmt::format(fmt::runtime(piece), i);
    return error_of([&] { parse_module(text); });
  };
  EXPECT_THAT(error_repeating("graph(%x: f32[", "("), HasSubstr("nested too deeply"));
  EXPECT_THAT(error_repeating("graph(%x: f32[", "-"), HasSubstr("nested too deeply"));
  EXPECT_THAT(error_repeating("graph(%x: f32[", "(a{0} + b{0})*"), HasSubstr("the end"));
  EXPECT_THAT(error_repeating("graph(%x: f32[", "n*"), HasSubstr("the end"));
  EXPECT_THAT(error_repeating("", "graph() {{ fused body="), HasSubstr("nested more than 32 deep"));
}

TEST(Text, ExtremeAttributesAreRefused) {
  for (const auto& [node, message] : {std::pair{"unpack %x batch_rank=9223372036854775807", "out of range"},
                                      {"view %x shape=[-3] strides=[-1]", "negative size"}})
    EXPECT_THAT(
        error_of([&] { parse_module(fmt::format("graph(%x: f32[4]) {{\n%y = {}\nreturn %y }}", node)); }),
        HasSubstr(message));
}

TEST(Text, DamagedTextIsRefusedOrReadsAsAValidModule) {
  const std::string whole = to_text(varied_module());
  Random random(4);
  int accepted = 0;
  for (size_t trial = 0; trial < 4 * whole.size(); ++trial) {
    std::string text = whole;
    if (trial < whole.size())
      text.resize(trial);
    else
      text[trial % whole.size()] = whole[random.between(0, whole.size() - 1)];
    std::string printed;
    const std::string error = error_of([&] { printed = to_text(parse_module(text, "a.txt")); });
    if (error.starts_with("a.txt:")) continue;
    ++accepted;
    EXPECT_EQ(reprinted(printed), printed) << error;
  }
  EXPECT_GT(accepted, 0);
}

}  // namespace
}  // namespace kiln
