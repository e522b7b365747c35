"""A process that has loaded a backbone reuses the pages that it frees."""

import platform

import pytest

from support import python

SCRIPT = """
import resource, sys, ctpt
ctpt.load_backbone(sys.argv[1])
for _ in range(3):
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    len([b"x" * (12 << 20) for _ in range(10)])
print(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before)
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs glibc")
def test_freed_blocks_are_not_faulted_in_again(weights):
    ours, users = (
        int(python("-c", SCRIPT, weights, **env).stdout)
        for env in ({}, {"MALLOC_TRIM_THRESHOLD_": 0})
    )
    assert ours < users / 10
