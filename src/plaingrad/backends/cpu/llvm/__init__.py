"""Writing LLVM IR as text, and turning it into machine code in this process."""
