"""Normal forms, case folding and their offsets. The values are TensorFlow Text's."""

import numpy as np
import pytest
from support.host import run_host_op, strings

import tfbridge
from tfbridge.kernels.numpy_registry import numpy_kernels


@pytest.mark.parametrize(
    ("form", "wanted"),
    [
        ("NFC", "ệ ﬁ 각 \U000113c5"),
        ("NFD", "e\u0323\u0302 ﬁ \u1100\u1161\u11a8 \U000113c2\U000113c2"),
        ("nfkc", "ệ fi 각 \U000113c5"),
    ],
)
def test_forms_follow_unicode_16_on_any_python(form, wanted):
    given = "ê\u0323 ﬁ 가\u11a8 \U000113c2\U000113c2".encode() + b"\xe4\xb8"
    found = run_host_op("NormalizeUTF8", strings([[given]]), normalization_form=form)
    assert found.tolist() == [[wanted.encode() + b"\xe4\xb8"]]


def test_case_folding_also_normalizes_and_drops_what_is_ignorable():
    found = run_host_op("CaseFoldUTF8", strings(["ABC", "Stra\xadße™ E\u200b\u0301", b"A\xff"]))
    assert found.tolist() == [b"abc", "strassetm é".encode(), b"a\xff"]


def test_offsets_within_an_edit_go_to_its_end():
    texts = strings(["ae\u0301b"])
    _, maps = run_host_op("NormalizeUTF8WithOffsetsMap", texts, normalization_form="NFC")
    kernel = numpy_kernels()["tf.FindSourceOffsets"].function
    assert kernel(maps, np.arange(-1, 7), np.array([0, 8])).tolist() == [0, 0, 1, 4, 4, 5, 5, 5]


def test_an_unknown_form():
    with pytest.raises(tfbridge.InvalidInput, match="'NFC' or"):
        run_host_op("NormalizeUTF8", strings(["a"]), normalization_form="FCD")
