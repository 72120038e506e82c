// Adds up the products of many short chunks in float64. The caller defines PRODUCT, their type.
//
// `products` is (chunks, size) and `totals` is (gridDim.y, size): small matrices are spread over
// several totals, so that the whole card has work.
extern "C" __global__ void add_chunks(
    const PRODUCT* __restrict__ products, long long chunks, long long size,
    double* __restrict__ totals)
{
    const long long entry = (long long)blockIdx.x * blockDim.x + threadIdx.x;
    if (entry >= size) return;
    double sum = 0;
#pragma unroll 8
    for (long long chunk = blockIdx.y; chunk < chunks; chunk += gridDim.y)
        sum += products[chunk * size + entry];
    totals[blockIdx.y * size + entry] += sum;
}
