"""Dates of another calendar. They are recognised and never converted, since most conversions need tables."""

import re
from collections import Counter
from datetime import date

import polars as pl

from data_owner.cleaning.evidence import SLIPS, span
from data_owner.messages.errors import StoppedError
from protocol.text import to_ascii

_JUDGED = 2_000  # distinct cells
_MANY = 0.1  # of them. Typing errors put far fewer into one calendar's lifetime
_LIFETIME = 125  # years

_MINGUO = "the Minguo one of Taiwan, which is 1911 years behind"
_ERAS = "that of an era, as in Japan or Taiwan"
_ETHIOPIAN = "the Ethiopian one, which has a thirteenth month"
# What each adds to the present year. The lunar Hijri year is shorter, and so gains one in 33.
_CALENDARS = {
    "the Buddhist one, which is 543 years ahead": (543, 543),
    "the Hebrew one, which is about 3760 years ahead": (3760, 3761),
    "the Hijri or the Persian one, which are about 580 and 621 years behind": (-622, -570),
    _MINGUO: (-1911, -1911),
}

_ERA = re.compile(r"(?i)(?:[明大昭平令民㍾㍽㍼㍻㋿][治正和成國国]?|[MTSHR]\.?) ?(?:\d{1,3}|元)\D+\d\d?\D+\d")
_MONTH_AND_DAY = r"(?:0[1-9]|1[0-3])[0-3][0-9]"
_YEAR = re.compile(
    r"^(?:[a-z]+ ?)?([0-9]{3,4})[^0-9]+[0-9]{1,2}[^0-9]+[0-9]"  # 2510-03-24 and 085/03/24
    r"|(?:^|[^0-9])[0-9]{1,2}[^0-9]+(?:[0-9]{1,2}[^0-9]+)?([0-9]{4})(?![0-9])"  # 24/03/2510, and with a month's name
    rf"|^([0-9]{{3,4}}){_MONTH_AND_DAY}$|^[0-3][0-9][0-3][0-9]([0-9]{{4}})$"  # the same without separators
)
_THIRTEENTH_MONTH = re.compile(r"^[0-9]{4}\W13\W0?[1-6]$|^0?[1-6]\W13\W[0-9]{4}$")
# A 31st, or a middle number above 13, which shows that the days are in the middle.
_NEVER_ETHIOPIAN = re.compile(r"(?<![0-9:])31(?![0-9])|^[0-9]+\W(?:1[4-9]|2[0-9])\W")
_SHARE_OF_THIRTEENTH = 0.007  # half of its five days' share


def refuse_other_calendar(field: str, cells: pl.Series, *, is_accepted: bool) -> None:
    """`cells` are raw, and in a random order. Dates that would mostly be impossible cannot be accepted.

    Each counts once, so that a marker of unknown dates, such as 0001-01-01, is no calendar however common it is.
    """
    written = cells.drop_nulls().str.strip_chars().unique(maintain_order=True).head(_JUDGED).to_list()
    years = [int("".join(found.groups(""))) for cell in written if (found := _YEAR.search(to_ascii(cell)))]
    now, fewest = date.today().year, max(SLIPS, _MANY * len(written))
    shown = Counter({_ERAS: sum(bool(_ERA.match(cell)) for cell in written)})
    spans = {}
    for calendar, (least, most) in _CALENDARS.items():
        if own := [year for year in years if max(0, now + least - _LIFETIME) < year <= now + most]:
            shown[calendar], spans[calendar] = len(own), span(pl.Series(own))
    # Where Minguo years have no leading zero, only those of children show that the others are not 19xx.
    if shown[_MINGUO] > SLIPS and 2 * shown[_MINGUO] > len(years):
        fewest = SLIPS
    thirteenth = sum(bool(_THIRTEENTH_MONTH.search(cell)) for cell in written)
    gregorian = sum(bool(_NEVER_ETHIOPIAN.search(cell)) for cell in written)
    if thirteenth > max(2 * SLIPS, _SHARE_OF_THIRTEENTH * len(written)) and thirteenth > 2 * gregorian:
        shown[_ETHIOPIAN] = len(written)

    calendar, count = shown.most_common(1)[0]
    can_be_accepted = calendar not in spans or 2 * count <= len(written)
    if count > fewest and not (is_accepted and can_be_accepted):
        which = "the dates" if 2 * count > len(written) else "some of the dates"
        run = " Their years run from {} to {}.".format(*spans[calendar]) if calendar in spans else ""
        raise StoppedError(
            f"{field}: {which} seem to be in another calendar, {calendar}.{run}",
            code="other-calendar",
            field=field,
            can_be_accepted=can_be_accepted or None,
        )
