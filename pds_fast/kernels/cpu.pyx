"""Run-time detection of the instruction sets that the processor and operating system support."""

cdef extern from *:
    """
    #if defined(__x86_64__)
    #define HAS(feature) __builtin_cpu_supports(feature)
    #else
    #define HAS(feature) 0
    #endif
    #define HAS_AVX2 (HAS("avx2") && HAS("fma"))
    #define HAS_AVX512 (HAS("avx512f") && HAS("avx512dq") && HAS("avx512vl") && HAS("avx512bw"))
    """
    bint HAS_AVX2
    bint HAS_AVX512


def get_supported_variants() -> list[str]:
    """Return the names of the kernel variants that can run on this processor, slowest first."""
    is_supported = {"baseline": True, "avx2": HAS_AVX2, "avx512": HAS_AVX2 and HAS_AVX512}
    return [name for name in is_supported if is_supported[name]]
