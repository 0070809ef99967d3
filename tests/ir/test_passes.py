import pytest

from tfbridge import Error
from tfbridge.ir.passes import Pass


def tune(module, *, on=False, count=1, scale=1.0, name="", names=()):
    """Has an option of each type."""


TUNE = Pass("tune", "module", tune)


def test_an_option_has_the_type_of_its_default():
    bound = TUNE.bind({"on": "", "count": "2", "scale": "0.5", "name": "3", "names": "a,b"})
    assert bound == {"on": True, "count": 2, "scale": 0.5, "name": "3", "names": ("a", "b")}


@pytest.mark.parametrize(
    ("option", "words"), [("on", "true or false"), ("count", "an integer"), ("scale", "a number")]
)
def test_other_text_is_refused(option, words):
    with pytest.raises(Error, match=f"takes {words}, not 'x'"):
        TUNE.bind({option: "x"})
