// As much of CUDA as our kernels use, for the CPU. They have no barriers, so threads run in turn.
#pragma once

#define __global__
#define __device__

struct Dimensions { unsigned x, y; };
static Dimensions gridDim, blockDim, blockIdx, threadIdx;

struct __half { _Float16 value; };
inline float __half2float(__half half) { return half.value; }
inline __half __float2half(float value) { return {(_Float16)value}; }
inline float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
inline unsigned __float_as_uint(float value) { return __builtin_bit_cast(unsigned, value); }
inline float floorf(float value) { return __builtin_floorf(value); }

// Every parameter is an address or a 64-bit integer.
struct Argument {
    long long bits;
    template <typename T> operator T*() const { return (T*)bits; }
    operator long long() const { return bits; }
};

// CuPy always compiles with -ftz=true.
struct FlushingSubnormals {
#ifdef __x86_64__
    unsigned before = __builtin_ia32_stmxcsr();
    FlushingSubnormals() { __builtin_ia32_ldmxcsr(before | 0x8040); }
    ~FlushingSubnormals() { __builtin_ia32_ldmxcsr(before); }
#endif
};

template <typename Thread> void each_thread(const Dimensions* shape, Thread thread) {
    FlushingSubnormals flushing;
    gridDim = shape[0], blockDim = shape[1];
    for (blockIdx.y = 0; blockIdx.y < gridDim.y; blockIdx.y++)
        for (blockIdx.x = 0; blockIdx.x < gridDim.x; blockIdx.x++)
            for (threadIdx.y = 0; threadIdx.y < blockDim.y; threadIdx.y++)
                for (threadIdx.x = 0; threadIdx.x < blockDim.x; threadIdx.x++) thread();
}
