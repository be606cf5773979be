#pragma once
// Needs `nvcc -std=c++20 --expt-relaxed-constexpr` and cuBLAS, and no other library.

#include <cublas_v2.h>
#include <cuda_runtime.h>

#include <algorithm>
#include <climits>
#include <string>
#include <utility>

#include <graft/runner/backend.hpp>
#include <graft/runner/staging_buffer.hpp>

// Must come after all other headers, since they undefine its macro.
#include <graft/support/host_device.inc>

namespace graft::detail {

namespace cuda {

inline void check(cudaError_t status, const char* what) {
  if (status != cudaSuccess)
    throw std::runtime_error(std::string("CUDA cannot ") + what + ": " + cudaGetErrorString(status));
}

inline void check(cublasStatus_t status, const char* what) {
  if (status != CUBLAS_STATUS_SUCCESS)
    throw std::runtime_error(std::string("cuBLAS cannot ") + what + ": " + cublasGetStatusString(status));
}

/// A destructor cannot throw, so its failure is stored here and thrown by this thread's next allocation or download.
inline thread_local const char* release_failure = nullptr;

struct Release {
  static void note(cudaError_t status) {
    if (status != cudaSuccess) release_failure = cudaGetErrorString(status);
  }
  void operator()(cudaStream_t stream) const { note(cudaStreamDestroy(stream)); }
  void operator()(cublasHandle_t blas) const {
    if (const auto status = cublasDestroy(blas); status != CUBLAS_STATUS_SUCCESS)
      release_failure = cublasGetStatusString(status);
  }
};

inline void check_releases() {
  if (const char* failure = std::exchange(release_failure, nullptr))
    throw std::runtime_error(std::string("CUDA cannot release a resource: ") + failure);
}

struct Warp {
  static constexpr int64_t size = 32;
  int64_t lane;

  template <class T>
  GRAFT_HOST_DEVICE T combine([[maybe_unused]] ScalarOp op, T value) const {
#ifdef __CUDA_ARCH__
    __syncwarp();  // a shuffle alone does not order the lanes' reads before later writes
    for (int distance = size / 2; distance > 0; distance /= 2)
      value = apply_scalar(op, value, __shfl_xor_sync(0xFFFFFFFFU, value, distance));
#endif
    return value;
  }
};

inline constexpr int64_t block_size = 128;

template <class K, class T, bool by_rows>
__global__ void __launch_bounds__(block_size) run_kernel(const K kernel, int64_t count) {
  const int64_t thread = int64_t{blockIdx.x} * block_size + threadIdx.x;
  const int64_t threads = int64_t{gridDim.x} * block_size;
  if constexpr (by_rows) {
    for (int64_t index = thread / Warp::size; index < count; index += threads / Warp::size)
      kernel.template row<T>(index, Warp{thread % Warp::size});
  } else {
    for (int64_t index = thread; index < count; index += threads) kernel.template element<T>(index);
  }
}

struct Launcher {
  cudaStream_t stream;
  int64_t count;

  template <class K, class T>
  void operator()(const K& kernel, T /*zero*/) const {
    constexpr int64_t most_blocks = 1 << 16;
    constexpr bool by_rows = kernels::RowKernel<K>;
    const int64_t blocks = std::min((count * (by_rows ? Warp::size : 1) + block_size - 1) / block_size, most_blocks);
    run_kernel<K, T, by_rows><<<static_cast<unsigned>(blocks), block_size, 0, stream>>>(kernel, count);
    check(cudaGetLastError(), "launch a kernel");
  }
};

inline int narrowed(int64_t size) {
  if (size > INT_MAX) throw std::length_error("a matrix has more than 2^31 rows or columns");
  return static_cast<int>(size);
}

}  // namespace cuda

/// The current CUDA device, on one stream. Only a download or a full staging buffer synchronises.
class CudaBackend final : public Backend {
 public:
  CudaBackend() {
    int count = 0;
    if (const cudaError_t status = cudaGetDeviceCount(&count); status != cudaSuccess || count == 0)
      throw std::runtime_error(std::string("there is no CUDA device: ") +
                               cudaGetErrorString(status == cudaSuccess ? cudaErrorNoDevice : status));
    cudaStream_t stream = nullptr;
    cuda::check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "create a stream");
    stream_.reset(stream, cuda::Release());
    cublasHandle_t blas = nullptr;
    cuda::check(cublasCreate(&blas), "start");
    blas_.reset(blas);
    cuda::check(cublasSetStream(blas, stream), "use the stream");
    cuda::check(cublasSetMathMode(blas, CUBLAS_PEDANTIC_MATH), "turn TF32 off");
    keep_freed_memory();
    constexpr size_t staging_bytes = size_t{64} << 20U;
    void* pinned = nullptr;
    cuda::check(cudaMallocHost(&pinned, staging_bytes), "pin memory");
    pinned_.reset(pinned, [kept = stream_](void* freed) {
      cuda::Release::note(cudaStreamSynchronize(kept.get()));
      cuda::Release::note(cudaFreeHost(freed));
    });
    const auto enqueue = [stream](void* device, const void* host, size_t bytes) {
      cuda::check(cudaMemcpyAsync(device, host, bytes, cudaMemcpyHostToDevice, stream), "copy memory");
    };
    staging_ = {{static_cast<char*>(pinned), staging_bytes}, enqueue, [stream] {
                  cuda::check(cudaStreamSynchronize(stream), "finish its work");
                }};
  }

  bool reads_host_memory() const override { return false; }

  std::shared_ptr<void> allocate(size_t bytes) override {
    cuda::check_releases();
    void* memory = nullptr;
    const cudaError_t status = cudaMallocAsync(&memory, std::max<size_t>(bytes, 1), stream_.get());
    if (status == cudaErrorMemoryAllocation) {
      cudaGetLastError();  // or the next launch would report it
      throw std::bad_alloc();
    }
    cuda::check(status, "allocate memory");
    return {memory, [stream = stream_](void* freed) { cuda::Release::note(cudaFreeAsync(freed, stream.get())); }};
  }
  void upload(void* device, const void* host, size_t bytes) override { staging_.upload(device, host, bytes); }
  void download(void* host, const void* device, size_t bytes) override {
    cuda::check_releases();
    cuda::check(cudaMemcpyAsync(host, device, bytes, cudaMemcpyDeviceToHost, stream_.get()), "copy memory");
    staging_.drain();
  }

  void launch(const kernels::Launch& launch) override {
    kernels::visit(launch, cuda::Launcher{stream_.get(), launch.count});
  }

  void multiply(const kernels::Product& product) override {
    if (product.type == ElementType::Float64) {
      gemm<double>(cublasDgemmStridedBatched, product.for_blas());
    } else {
      gemm<float>(cublasSgemmStridedBatched, product.for_blas());
    }
  }

 private:
  /// By default the pool gives its free memory back to the driver at each synchronisation.
  static void keep_freed_memory() {
    int device = 0;
    cudaMemPool_t pool = nullptr;
    uint64_t threshold = UINT64_MAX;
    cuda::check(cudaGetDevice(&device), "name its device");
    cuda::check(cudaDeviceGetDefaultMemPool(&pool, device), "find its memory pool");
    cuda::check(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &threshold), "keep freed memory");
  }

  template <class T, class Function>
  void gemm(Function function, const kernels::Product& p) {
    using cuda::narrowed;
    const T alpha = 1;
    const T beta = p.accumulates ? 1 : 0;
    const auto operation = [](const kernels::Matrices& m) { return m.transposed ? CUBLAS_OP_T : CUBLAS_OP_N; };
    cuda::check(
        function(blas_.get(), operation(p.a), operation(p.b), narrowed(p.rows), narrowed(p.columns), narrowed(p.depth),
                 &alpha, static_cast<const T*>(p.a.data), narrowed(p.a.row_stride), p.a.batch_stride,
                 static_cast<const T*>(p.b.data), narrowed(p.b.row_stride), p.b.batch_stride, &beta,
                 static_cast<T*>(p.c.data), narrowed(p.c.row_stride), p.c.batch_stride, narrowed(p.batch)),
        "multiply");
  }

  std::shared_ptr<CUstream_st> stream_;  // allocations keep it alive
  std::unique_ptr<cublasContext, cuda::Release> blas_;
  std::shared_ptr<void> pinned_;
  StagingBuffer staging_;
};

}  // namespace graft::detail

#undef GRAFT_HOST_DEVICE
