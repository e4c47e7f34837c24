import pytest
from hypothesis import given
from hypothesis import strategies as st

from yaop.formats.degrees import parse_degrees

EAST = 109 + 25 / 60 + 14.5 / 3600


@pytest.mark.parametrize(
    "text",
    [
        "109°25′14.5″E",
        "109° 25' 14.5\" e",
        "109º25’14,5”",
        "109˚25´14.5´´",
        "E109°25'14.5''",
        "109 25 14.5",
        "109:25:14.5",
        "109-25-14.5 East",
        "109d25m14.5s",
        "东经109度25分14.5秒",
        "１０９°２５＇１４．５＂",
        "109°25.241666667'",
        "+109,420694444°",
        "1.09420694444E+02",
    ],
)
def test_spellings_of_one_longitude(text):
    assert parse_degrees(text, "lon") == pytest.approx(EAST, abs=1e-8)


@pytest.mark.parametrize("text", ["0°30'0\"S", "-0 30", "−0.5", "0d30m0sS", "0 30 0S", "南纬0.5", "-0.5 S"])
def test_south_is_negative_even_under_one_degree(text):
    assert parse_degrees(text, "lat") == -0.5


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("109°25′E", "swapped"),
        ("36°75′", "above 60"),
        ("36.5°20′", "fraction"),
        ("-36 N", "minus sign"),
        ("36.21.15", "not an angle"),
        ("nan", "not an angle"),
        ("", "empty"),
    ],
)
def test_what_is_no_latitude_is_refused_with_its_cause(text, cause):
    with pytest.raises(ValueError, match=cause):
        parse_degrees(text, "lat")


@given(st.integers(0, 179), st.integers(0, 59), st.integers(0, 5999))
def test_any_western_angle_reads_back(degrees, minutes, hundredths):
    found = parse_degrees(f"{degrees}°{minutes:02}′{hundredths / 100:05.2f}″W", "lon")
    assert found == pytest.approx(-(degrees + minutes / 60 + hundredths / 360_000))
