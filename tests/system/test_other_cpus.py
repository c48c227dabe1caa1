"""The search on CPUs that this machine may not have: emulated, so for right answers, not speed."""

import shutil
import subprocess
from pathlib import Path

from ksharp.core import kernels

CHECK = Path(__file__).with_name("other_cpus.c")
NATIVE = Path(kernels.__file__).with_name("native")
FLAGS = "-O3", "-fopenmp-simd", "-ffp-contract=fast", "-fno-math-errno", "-static", "-Wno-psabi"


def compiled(folder, machine, *flags, native=NATIVE):
    program = folder / "check"
    command = [f"{machine}-linux-gnu-gcc", *FLAGS, *flags, f"-I{native}", CHECK, "-lm"]
    subprocess.run([*command, "-o", program], check=True)
    return program


def verdict(machine, cpu, program):
    command = f"qemu-{machine}", "-cpu", cpu, program
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


def test_arm_uses_its_dot_product_only_where_it_has_one(tmp_path):
    program = compiled(tmp_path, "aarch64")
    assert verdict("aarch64", "neoverse-n1", program) == "dotprod, 0 wrong"
    assert verdict("aarch64", "cortex-a72", program) == "baseline, 0 wrong"


def test_x86_uses_avx2_only_where_it_has_it(tmp_path):
    program = compiled(tmp_path, "x86_64")
    assert verdict("x86_64", "Haswell", program) == "avx2, 0 wrong"
    assert verdict("x86_64", "Nehalem", program) == "baseline, 0 wrong"


def test_the_vnni_products_are_right_by_simde(tmp_path):
    """QEMU has no AVX-512, so the other loops here are the baseline's."""
    program = compiled(tmp_path, "x86_64", "-DEMULATE_VNNI")
    assert verdict("x86_64", "Nehalem", program) == "vnni, 0 wrong"


def test_the_check_notices_wrong_products(tmp_path):
    broken = Path(shutil.copytree(NATIVE, tmp_path / "native")) / "bytes_arm.h"
    broken.write_text(broken.read_text().replace("= -excess", "= excess"))
    program = compiled(tmp_path, "aarch64", native=broken.parent)
    assert not verdict("aarch64", "neoverse-n1", program).endswith(" 0 wrong")
