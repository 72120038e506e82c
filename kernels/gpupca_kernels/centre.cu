// Reads a block of stored data, centred, scaled and weighted, and adds up its columns on the way.
//
// Defined by the caller: STORED, the data's type; REAL, the arithmetic's; OUT, the block's;
// TRANSPOSED, whether rows are features; MEASURES and WRITES, whether to fill `totals` and `out`.

#include <cuda_fp16.h>

struct bfloat16 { unsigned short bits; };
struct flag { unsigned char byte; };

template <typename T> __device__ inline REAL widen(T value) { return (REAL)value; }
__device__ inline REAL widen(__half value) { return __half2float(value); }
__device__ inline REAL widen(flag value) { return value.byte != 0; }

// A plain conversion would flush subnormals to zero.
__device__ inline REAL widen(float value) {
    const unsigned bits = __float_as_uint(value);
    if (sizeof(REAL) == 4 || bits & 0x7F800000) return value;
    return (bits & 0x7FFFFF) * (bits >> 31 ? -1.401298464324817e-45 : 1.401298464324817e-45);
}

__device__ inline REAL widen(bfloat16 value) {
    return widen(__uint_as_float((unsigned)value.bits << 16));
}

__device__ inline unsigned scramble(unsigned bits) {
    bits = (bits ^ bits >> 16) * 0x9E3779B1u;
    return (bits ^ bits >> 15) * 0x85EBCA77u;
}

template <typename T> __device__ inline void put(T* out, REAL value, unsigned) { *out = (T)value; }

// Rounds up with probability equal to the fraction, so that repeated values do not repeat errors.
__device__ inline void put(__half* out, REAL value, unsigned place) {
    const unsigned exponent = __float_as_uint((float)value) >> 23 & 0xFF;
    const unsigned step = (exponent > 113 ? exponent : 113) - 10;  // Subnormals share one step.
    const float chance = ((scramble(place) >> 20) + 0.5f) / 4096;
    const float steps = floorf((float)value * __uint_as_float((254 - step) << 23) + chance);
    *out = __float2half(steps * __uint_as_float(step << 23));
}

// A thread keeps to one column and takes every `slots`-th row. It has its own entries in `totals`,
// of shape (3, columns, slots), so no atomics are needed and results repeat exactly.
// `rows_first` puts neighbouring threads on neighbouring rows, for column-major data.
extern "C" __global__ void centre(
    const STORED* __restrict__ x, long long row_stride, long long column_stride,
    long long rows, long long columns, long long first_row,
    const REAL* __restrict__ shift, const REAL* __restrict__ gain, const REAL* __restrict__ offset,
    const REAL* __restrict__ roots, long long weighted,
    OUT* __restrict__ out, long long out_row_stride, long long out_column_stride,
    double* __restrict__ totals, long long rows_first)
{
    const unsigned down = rows_first ? blockDim.x : blockDim.y;
    const unsigned across = rows_first ? blockDim.y : blockDim.x;
    const long long slots = (long long)gridDim.y * down;
    const long long slot = (long long)blockIdx.y * down + (rows_first ? threadIdx.x : threadIdx.y);
    const unsigned along = rows_first ? threadIdx.y : threadIdx.x;
    const long long column = (long long)blockIdx.x * across + along;
    if (column >= columns) return;

    const unsigned salt = scramble(scramble((unsigned)column + 1));
    double sum = 0, squares = 0;
    REAL peak = 0;
#pragma unroll 8
    for (long long row = slot; row < rows; row += slots) {
        const long long feature = TRANSPOSED ? row : column, sample = TRANSPOSED ? column : row;
        const REAL root = weighted ? roots[sample] : 1;
        REAL value = widen(x[row * row_stride + column * column_stride]);
        value = (value - shift[feature]) * gain[feature] + offset[feature];
        value = root > 0 ? value * root : 0;  // A row without weight may hold NaN.
        if (MEASURES) {
            const REAL size = value < 0 ? -value : value;
            sum += TRANSPOSED ? value : value * root;
            squares += (double)value * value;
            peak = size > peak ? size : peak;
        }
        if (WRITES) {
            const unsigned place = (unsigned)(first_row + row) * 0x2545F491u + salt;
            put(out + row * out_row_stride + column * out_column_stride, value, place);
        }
    }
    if (MEASURES) {
        double* mine = totals + column * slots + slot;
        const long long plane = columns * slots;
        mine[0] += sum;
        mine[plane] += squares;
        if (peak > mine[2 * plane]) mine[2 * plane] = peak;
    }
}
