#include "kiln/codegen/emit/control.h"

#include <llvm/IR/Intrinsics.h>
#include <llvm/IR/MDBuilder.h>

#include "kiln/codegen/emit/session.h"

namespace kiln::emit {
namespace {

thread_local Session* current = nullptr;

void fill_block(llvm::BasicBlock* block, const Block& contents, llvm::BasicBlock* next) {
  builder().SetInsertPoint(block);
  if (contents) contents();
  builder().CreateBr(next);
}

}  // namespace

Session::Session(llvm::Function& function, const Cpu& cpu)
    : function(function), cpu(cpu), builder(function.getContext()) {
  builder.SetInsertPoint(new_block("entry"));
  llvm::BasicBlock* start = new_block("start");
  entry_end = builder.CreateBr(start);
  builder.SetInsertPoint(start);
  current = this;
}

Session::~Session() { current = nullptr; }

llvm::BasicBlock* Session::new_block(const char* name) const {
  return llvm::BasicBlock::Create(function.getContext(), name, &function);
}

Session& session() { return *current; }

const Cpu& cpu() { return session().cpu; }

void when(Expr condition, const Block& then, const Block& otherwise) {
  if (const auto known = condition.known()) {
    if (const Block& taken = *known != 0 ? then : otherwise) taken();
    return;
  }
  llvm::BasicBlock* yes = session().new_block("then");
  llvm::BasicBlock* no = session().new_block("else");
  llvm::BasicBlock* after = session().new_block("endif");
  builder().CreateCondBr(condition.value(), yes, no);
  fill_block(yes, then, after);
  fill_block(no, otherwise, after);
  builder().SetInsertPoint(after);
}

void fail_when(Expr condition, int status, const Block& report) {
  llvm::BasicBlock* failed = session().new_block("fault");
  llvm::BasicBlock* after = session().new_block("sound");
  builder().CreateCondBr(condition.value(), failed, after,
                         llvm::MDBuilder(builder().getContext()).createUnlikelyBranchWeights());
  builder().SetInsertPoint(failed);
  report();
  builder().CreateRet(builder().getInt32(status));
  builder().SetInsertPoint(after);
}

void loop_while(const std::function<Expr()>& condition, const Block& body) {
  // Testing before the loop and at its foot leaves one branch in each trip.
  when(condition(), [&] {
    llvm::BasicBlock* head = session().new_block("loop");
    llvm::BasicBlock* after = session().new_block("endloop");
    builder().CreateBr(head);
    builder().SetInsertPoint(head);
    body();
    builder().CreateCondBr(condition().value(), head, after);
    builder().SetInsertPoint(after);
  });
}

void loop(Expr begin, Expr end, Expr step, const LoopBody& body) {
  if (const auto length = (end - begin).known(); length && step.known() && *length <= *step.known()) {
    if (*length > 0) body(begin);
    return;
  }
  const Var index(begin);
  loop_while([&] { return index.get() < end; },
             [&] {
               const Expr now = index;
               body(now);
               index.set({builder().CreateNSWAdd(now.value(), step.value()), DType::i64});
             });
}

void for_each_set_bit(Expr bits, const LoopBody& body) {
  const Var left(bits);
  loop_while(
      [&] { return not_equal(left, 0); },
      [&] {
        body({builder().CreateBinaryIntrinsic(llvm::Intrinsic::cttz, left.get().value(), builder().getTrue()),
              DType::i64});
        left.set(left & (left - 1));
      });
}

void vector_loop(Expr begin, Expr end, int lanes, const std::function<void(Expr first, const Lanes&)>& body,
                 std::optional<int64_t> remainder) {
  const Expr left = lanes == 1 || remainder == 0 ? Expr(0) : (end - begin) & (lanes - 1);
  loop(begin, end - left, lanes, [&](Expr first) { body(first, {lanes}); });
  when(left > 0, [&] { body(end - left, {lanes, remainder ? Expr(*remainder) : left}); });
}

}  // namespace kiln::emit
