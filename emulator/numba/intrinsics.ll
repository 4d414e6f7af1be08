; The intrinsics that only NVIDIA's compiler has, from those of LLVM. Each takes its mode as a number.
target triple = "nvptx64-nvidia-cuda"

define linkonce_odr { i32, i1 } @gt_shuffle(i32 %mask, i32 %mode, i32 %value, i32 %lane, i32 %clamp) alwaysinline convergent {
  switch i32 %mode, label %index [ i32 1, label %up  i32 2, label %down  i32 3, label %butterfly ]
index:
  %indexed = call { i32, i1 } @llvm.nvvm.shfl.sync.idx.i32p(i32 %mask, i32 %value, i32 %lane, i32 %clamp)
  ret { i32, i1 } %indexed
up:
  %below = call { i32, i1 } @llvm.nvvm.shfl.sync.up.i32p(i32 %mask, i32 %value, i32 %lane, i32 %clamp)
  ret { i32, i1 } %below
down:
  %above = call { i32, i1 } @llvm.nvvm.shfl.sync.down.i32p(i32 %mask, i32 %value, i32 %lane, i32 %clamp)
  ret { i32, i1 } %above
butterfly:
  %across = call { i32, i1 } @llvm.nvvm.shfl.sync.bfly.i32p(i32 %mask, i32 %value, i32 %lane, i32 %clamp)
  ret { i32, i1 } %across
}

; The modes are all, any, equal and ballot.
define linkonce_odr { i32, i1 } @gt_vote(i32 %mask, i32 %mode, i1 %says) alwaysinline convergent {
  %ayes = call i32 @llvm.nvvm.vote.ballot.sync(i32 %mask, i1 %says)
  %denies = xor i1 %says, true
  %noes = call i32 @llvm.nvvm.vote.ballot.sync(i32 %mask, i1 %denies)
  %all = icmp eq i32 %noes, 0
  %any = icmp ne i32 %ayes, 0
  %none = icmp eq i32 %ayes, 0
  %equal = or i1 %all, %none
  %asks_all = icmp eq i32 %mode, 0
  %asks_any = icmp eq i32 %mode, 1
  %any_or_equal = select i1 %asks_any, i1 %any, i1 %equal
  %answer = select i1 %asks_all, i1 %all, i1 %any_or_equal
  %ballot = insertvalue { i32, i1 } zeroinitializer, i32 %ayes, 0
  %both = insertvalue { i32, i1 } %ballot, i1 %answer, 1
  ret { i32, i1 } %both
}

define linkonce_odr double @gt_add_double(ptr %place, double %value) alwaysinline {
  %old = atomicrmw fadd ptr %place, double %value syncscope("device") monotonic
  ret double %old
}

declare { i32, i1 } @llvm.nvvm.shfl.sync.idx.i32p(i32, i32, i32, i32)
declare { i32, i1 } @llvm.nvvm.shfl.sync.up.i32p(i32, i32, i32, i32)
declare { i32, i1 } @llvm.nvvm.shfl.sync.down.i32p(i32, i32, i32, i32)
declare { i32, i1 } @llvm.nvvm.shfl.sync.bfly.i32p(i32, i32, i32, i32)
declare i32 @llvm.nvvm.vote.ballot.sync(i32, i1)
