"""Declares the C extension, which setup.cfg cannot."""

from glob import glob

from setuptools import Extension, setup

setup(
    ext_modules=[
        Extension(
            "fleetmetrics._kernels.native",
            sources=sorted(glob("fleetmetrics/_kernels/*.c")),
            depends=sorted(glob("fleetmetrics/_kernels/*.h")),
            # Contraction is off so that every node, and the numpy twin, round the formulas alike.
            # Fast math, which CFLAGS may ask for, would drop the checks for NaN that keep indices in range.
            extra_compile_args=[
                "-O3",
                "-fno-fast-math",
                "-fno-wrapv",
                "-fopenmp-simd",
                "-fno-trapping-math",
                "-ffp-contract=off",
            ],
            # The linker would add code that makes the whole process flush tiny numbers to zero.
            extra_link_args=["-O3", "-fno-fast-math", "-fno-unsafe-math-optimizations"],
            optional=True,  # With no compiler, the numpy twin serves.
        )
    ]
)
