// Marks code that runs on the CPU and, under nvcc, on the GPU. Headers with such code use the standard library only.
// Each includes this after its other headers, and undefines the macro at its end.
#ifdef __CUDACC__
#define GRAFT_HOST_DEVICE __host__ __device__
#else
#define GRAFT_HOST_DEVICE
#endif
