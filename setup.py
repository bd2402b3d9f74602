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
            extra_compile_args=[
                "-O3",
                "-fno-wrapv",
                "-fopenmp-simd",
                "-fno-trapping-math",
                "-ffp-contract=off",
            ],
            optional=True,  # With no compiler, the numpy twin serves.
        )
    ]
)
