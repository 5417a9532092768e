; The same functions as functions.cu, in LLVM IR.
target triple = "nvptx64-nvidia-cuda"

%half = type { i16 }

@steps = addrspace(1) global [4 x float] [float 1.0, float 10.0, float 100.0, float 1000.0]

declare float @__nv_fabsf(float)

define float @add(float %x, i32 %which) {
  %place = getelementptr float, ptr addrspace(1) @steps, i32 %which
  %step = load float, ptr addrspace(1) %place
  %size = call float @__nv_fabsf(float %x)
  %sum = fadd float %size, %step
  ret float %sum
}

define %half @negate(ptr byval(%half) align 2 %x) {
  %bits = load i16, ptr %x
  %flipped = xor i16 %bits, -32768
  %result = insertvalue %half poison, i16 %flipped, 0
  ret %half %result
}

define double @choose(i1 zeroext %first, i8 signext %a, i64 %b) {
  %wide = sext i8 %a to i64
  %chosen = select i1 %first, i64 %wide, i64 %b
  %result = sitofp i64 %chosen to double
  ret double %result
}

define void @reverse(ptr %out, ptr %in) {
entry:
  %thread = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %threads = call i32 @llvm.nvvm.read.ptx.sreg.ntid.x()
  br label %test
test:
  %i = phi i32 [ %thread, %entry ], [ %next, %body ]
  %more = icmp ult i32 %i, 150
  br i1 %more, label %body, label %done
body:
  %opposite = sub i32 149, %i
  %from = getelementptr float, ptr %in, i32 %opposite
  %to = getelementptr float, ptr %out, i32 %i
  %value = load float, ptr %from
  store float %value, ptr %to
  %next = add i32 %i, %threads
  br label %test
done:
  ret void
}

define void @write_sum(ptr %out, i64 %extent, i64 %stride, ptr %tile, i64 %at) {
entry:
  %thread = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %is_second = icmp eq i32 %thread, 1
  br i1 %is_second, label %prepare, label %wait
prepare:
  %last = getelementptr float, ptr %tile, i32 149
  %a = load float, ptr %tile
  %b = load float, ptr %last
  %sum = fadd float %a, %b
  store float %sum, ptr addrspace(3) @passed
  br label %wait
wait:
  call void @llvm.nvvm.barrier.cta.sync.aligned.all(i32 0)
  %is_first = icmp eq i32 %thread, 0
  %inside = icmp slt i64 %at, %extent
  %writes = and i1 %is_first, %inside
  br i1 %writes, label %write, label %done
write:
  %offset = mul i64 %at, %stride
  %place = getelementptr float, ptr %out, i64 %offset
  %value = load float, ptr addrspace(3) @passed
  store float %value, ptr %place
  br label %done
done:
  ret void
}

@passed = internal addrspace(3) global float undef
