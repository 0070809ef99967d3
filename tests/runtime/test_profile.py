from tfbridge.reports.profile import _Run, _shared_out


def test_no_moment_counts_twice():
    runs = [_Run(0, 10, "outer"), _Run(2, 5, "inner"), _Run(4, 12, "late"), _Run(20, 21, "inner")]
    assert _shared_out(runs) == {"outer": 2, "inner": 3, "late": 8}
