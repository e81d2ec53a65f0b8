// The vendors' maths libraries, called by their own names and compared with the host's results.
//
// DEVICES: gpu
#include "check.h"
#include "support/gpu.h"
#include <complex.h>
#include <math.h>

#ifdef __AMDGPU__
#define NAME(nvidia, amd) __ocml_##amd
#define PRIVATE __attribute__((opencl_private))
#else
#define NAME(nvidia, amd) __nv_##nvidia
#define PRIVATE
#endif

// NVIDIA's name, AMD's, the result, the parameters, the arguments, and the right value. x is 0.75.
#define FUNCTIONS(F)                                                                               \
  F(sin, sin_f64, double, (double), (x), sin(x))                                                   \
  F(erff, erf_f32, float, (float), (x), erff(x))                                                   \
  F(fast_cosf, native_cos_f32, float, (float), (x), cosf(x))                                       \
  F(atan2, atan2_f64, double, (double, double), (x, -2), atan2(x, -2))                             \
  F(fmaxf, fmax_f32, float, (float, float), (x, NAN), x)                                           \
  F(powi, pown_f64, double, (double, int), (x, -2), 1 / (x * x))                                   \
  F(ldexpf, ldexp_f32, float, (float, int), (x, 3), 6)                                             \
  F(ilogb, ilogb_f64, int, (double), (x), -1)                                                      \
  F(isinff, isinf_f32, int, (float), (x / 0), 1)                                                   \
  F(signbitd, signbit_f64, int, (double), (-x), 1)                                                 \
  F(rsqrt, rsqrt_f64, double, (double), (x), 1 / sqrt(x))                                          \
  F(cospif, cospi_f32, float, (float), (2 * x), 0)                                                 \
  F(norm3d, len3_f64, double, (double, double, double), (4 * x, 4, 12), 13)                        \
  F(normcdfinv, ncdfinv_f64, double, (double), (x), 0.6744897501960817)                            \
  F(fadd_ru, add_rtp_f32, float, (float, float), (x, 1e-20f), nextafterf(x, 1))                    \
  F(fadd_rd, add_rtn_f32, float, (float, float), (x, -1e-20f), nextafterf(x, 0))                   \
  F(dsqrt_rz, sqrt_rtz_f64, double, (double), (x + 1.25), nextafter(sqrt(2), 0))                   \
  F(modf, modf_f64, double, (double, PRIVATE double *), (x + 2, (PRIVATE double *)&extra), x)

// NVIDIA's alone.
#define INTEGER_FUNCTIONS(F)                                                                       \
  F(mulhi, , int, (int, int), (-(1 << 30), 64 * x), -12)                                           \
  F(umul24, , unsigned, (unsigned, unsigned), (0x1000003, 4 * x), 9)                               \
  F(byte_perm, , int, (int, int, int), (0x03020100, 0x07060504, 0x1745 - (x < 0)), 0x01070405)     \
  F(ffsll, , int, (long long), (x * 0x1p40), 39)                                                   \
  F(rhadd, , int, (int, int), (-4 * x, 0), -1)                                                     \
  F(float2int_rd, , int, (float), (-x), -1)                                                        \
  F(double2uint_rn, , unsigned, (double), (-4 * x), 0)                                             \
  F(ll2float_ru, , float, (long long), (0x1p25 + x + 1), 0x1p25 + 4)                               \
  F(float_as_int, , int, (float), (x), 0x3f400000)                                                 \
  F(jn, , double, (int, double), (2, x), jn(2, x))

#if GPU_PASS
#define DECLARE(nvidia, amd, result, parameters, ...) result NAME(nvidia, amd) parameters;
#define EVALUATE(nvidia, amd, result, parameters, arguments, ...) *got++ = NAME(nvidia, amd) arguments;
#pragma omp begin declare target
FUNCTIONS(DECLARE)
#ifdef __NVPTX__
INTEGER_FUNCTIONS(DECLARE)
#endif

static void evaluate(double x, double *got, double *whole, int *is_nvidia) {
  // ROCm's functions take a pointer to the thread's own stack.
  double extra;
#pragma omp allocate(extra) allocator(omp_thread_mem_alloc)
  FUNCTIONS(EVALUATE)
  *whole = extra;
#ifdef __NVPTX__
  INTEGER_FUNCTIONS(EVALUATE)
  *is_nvidia = 1;
#endif
}
#pragma omp end declare target
#endif

static int is_close(double got, double right) { return fabs(got - right) <= 1e-15 * fabs(right); }

#define COMPARE(nvidia, amd, result, parameters, arguments, right)                                 \
  check_equal(is_close(*next++, right), 1, #nvidia, __func__, __LINE__);

static void complex_functions(double complex z) {
  double got[4];
  float complex w = z;
#pragma omp target map(got)
  {
    got[0] = cabs(z), got[1] = creal(cexp(z)), got[2] = cimag(cpow(z, 2 * z));
    got[3] = cimagf(csqrtf(w));
  }
  CHECK(is_close(got[0], cabs(z)) && is_close(got[1], creal(cexp(z))));
  CHECK(is_close(got[2], cimag(cpow(z, 2 * z))));
  CHECK(got[3] == (float)cimag(csqrt(w)));
}

int main(int argc, char **argv) {
  double x = 0.75 * argc, got[64], whole = 0, *next = got;
  int is_nvidia = 0;
#pragma omp target map(got, whole, is_nvidia)
  CALL(evaluate, x, got, &whole, &is_nvidia);
  FUNCTIONS(COMPARE)
  CHECK_EQ(whole, 2);
  if (is_nvidia) {
    INTEGER_FUNCTIONS(COMPARE)
  }
  complex_functions(x + 2 * I);
  return check_status();
}
