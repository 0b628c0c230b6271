import pyarrow as pa
import pytest

from flakypipe.core.patterns import matches_any

NAMES = ["a.b", "axb", "a[1]?", "a\\b c", "a\nb", "50%_", None]


@pytest.mark.parametrize(
    ("patterns", "matched"),
    [
        ([], []),
        (["a.b", "a"], ["a.b"]),
        (["a*b"], ["a.b", "axb", "a\nb"]),
        (["*[1]?", "*%_"], ["a[1]?", "50%_"]),
        (["a\\b*"], ["a\\b c"]),
        (["*\\b c", "*\nb"], ["a\\b c", "a\nb"]),
        (["*"], NAMES[:-1]),
    ],
)
def test_only_a_star_is_special(patterns, matched):
    assert pa.array(NAMES).filter(matches_any(pa.chunked_array([NAMES]), patterns)).to_pylist() == matched
