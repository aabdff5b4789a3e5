from hypothesis import given
from hypothesis import strategies as st

from groundwire.streaming.offsets import Ruler, SurrogateJoiner


@given(st.text("aé好😀", min_size=1, max_size=9), st.lists(st.integers(0, 4000), max_size=5))
def test_a_ruler_agrees_with_encoding_the_prefix(pattern, offsets):
    text = pattern * 4000
    utf8, utf16 = Ruler(text, "utf8"), Ruler(text, "utf16")
    for offset in offsets:
        assert utf8(offset) == len(text[:offset].encode())
        assert utf16(offset) == len(text[:offset].encode("utf-16-le")) // 2


def test_surrogate_halves_are_joined_and_stray_ones_replaced():
    joiner = SurrogateJoiner()
    assert [joiner.feed(text) for text in ("a\ud83d", "\ude00b", "\ude00", "\ud83d")] == [
        "a",
        "😀b",
        "\ufffd",
        "",
    ]
    assert joiner.feed("", last=True) == "\ufffd"
