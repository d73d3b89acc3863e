"""The library and the firmware core for aarch64 and ARMv7, cross-built and run under qemu."""

import json
import os
import re
from typing import NamedTuple

import pytest

import cross
from support import run


class Arm(NamedTuple):
    target: str
    system: str
    qemu: str
    # The first has every kind of kernel, and the unit tests try each.
    cpus: tuple

    def runner(self, cpu):
        return self.qemu, "-L", f"/usr/{self.system}", "-cpu", cpu

    def variables(self):
        key = "CARGO_TARGET_" + self.target.upper().replace("-", "_")
        return {f"{key}_LINKER": f"{self.system}-gcc", f"{key}_RUNNER": " ".join(self.runner(self.cpus[0]))}

    def cargo(self, command, *arguments):
        return cross.cargo(command, self.target, *cross.only("codecs,store"), *arguments, **self.variables())

    def assert_answers_as_here(self, answers_as_here, example, library, folder, cpu):
        source = f"-I{cross.ROOT}/include", cross.ROOT / f"c_examples/{example}.c"
        # Qemu is too slow for the example's time limit.
        run(f"{self.system}-gcc", "-O2", "-DSECONDS_A_FRAME=0", *source, library, "-o", folder / example)
        answers_as_here(example, *self.runner(cpu), folder / example)


AARCH64 = Arm("aarch64-unknown-linux-gnu", "aarch64-linux-gnu", "qemu-aarch64", ("cortex-a76", "cortex-a53"))
ARMV7 = Arm("armv7-unknown-linux-gnueabihf", "arm-linux-gnueabihf", "qemu-arm", ("cortex-a7",))
on_both = pytest.mark.parametrize("arm", [AARCH64, ARMV7], ids=["aarch64", "armv7"])
# Qemu takes seconds for each image, so only the quick tests run unless HZ_WHOLE_SUITE is set.
QUICK = """arguments::a_ arguments::every arguments::the_ arrays::a_ arrays::bad arrays::fr arrays::g arrays::i
arrays::o decoding::a_ decoding::files delf:: entries::kinds features_file::a_ features_file::features_stored
fitting:: gallery::a_gallery maps:: receptive::"""


@on_both
def test_the_unit_tests_and_the_c_abis_suite_pass(arm):
    units, calls = ([], []) if os.environ.get("HZ_WHOLE_SUITE") else (["--skip=gallery::snapshot"], QUICK.split())
    for arguments in (["--lib", "--", *units], ["--test", "abi", "--", *calls]):
        assert re.search(r"ok\. [1-9]\d* passed", arm.cargo("test", *arguments).stdout)


@on_both
@pytest.mark.parametrize("example", ["camera_loop", "npu_loop"])
def test_it_gives_the_same_answers(arm, example, answers_as_here, tmp_path):
    # The library that the test above has built.
    said = map(json.loads, arm.cargo("test", "--test", "abi", "--no-run", "--message-format=json").stdout.splitlines())
    [library] = (name for line in said for name in line.get("filenames", []) if name.endswith("libhz_rerank.so"))
    arm.assert_answers_as_here(answers_as_here, example, library, tmp_path, arm.cpus[0])


def test_the_smallest_core_for_aarch64_has_not_grown_and_gives_the_same_answers(answers_as_here, tmp_path):
    settings = f"TARGET={AARCH64.target}", f"CARGO_TARGET_DIR={cross.OUT}", "SMALLEST=1"
    flags = "CARGO_FLAGS=" + " ".join(cross.flags(AARCH64.target))
    run("make", "firmware", *settings, flags, cwd=cross.ROOT, env=cross.ENVIRONMENT | AARCH64.variables())
    core = cross.OUT / AARCH64.target / "firmware/libhz_rerank.so"
    needed = set(re.findall(r"NEEDED.*\[(.*?)\.so", run("readelf", "-d", core).stdout))
    assert {"libc"} <= needed <= {"libc", "libm", "libgcc_s", "libpthread", "libdl", "ld-linux-aarch64"}
    assert core.stat().st_size <= 1_700_000
    AARCH64.assert_answers_as_here(answers_as_here, "camera_loop", core, tmp_path, AARCH64.cpus[1])
