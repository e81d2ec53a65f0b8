// An image that would wait for the RPC server of LLVM's libc is refused by name.
// DEVICES: host
// STATUS: failure
// LAUNCHES: none
// STDERR: __llvm_rpc_client.*RPC server.*\n.*help:

long __llvm_rpc_client;
#pragma omp declare target to(__llvm_rpc_client)

int main(void) {
#pragma omp target
  __llvm_rpc_client++;
}
