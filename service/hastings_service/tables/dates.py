"""Dates as they are written. `01/02/2024` is read only where other cells, or an option, settle its order."""

import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hastings_sampler.table import days_of
from hastings_service.tables.cells import Flags, Floats, as_flags
from hastings_service.tables.options import DateOrder

_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:length]: n for n, name in enumerate(_NAMES.split(), 1) for length in (3, 4, 9)}
_PART = "[0-9]{1,4}|" + "|".join(_MONTHS)
_DATE = (
    rf"^(?P<first>{_PART})(?:[-/]|\.? ?\b)(?P<second>{_PART})(?:[-/]|[.,]? ?\b)(?P<third>[0-9]{{1,4}})"
    r"(?:(?:t|,? )(?P<hour>[01]?[0-9]|2[0-3]):(?P<minute>[0-5][0-9])"
    r"(?::(?P<seconds>[0-5][0-9](?:\.[0-9]+)?))?"
    r" ?(?P<half>[ap]m)?(?:z|utc|(?P<zone>[-+][01][0-9]):?(?P<zone_minutes>[0-5][0-9])?)?)?$"
)
_ORDERS: tuple[DateOrder, ...] = ("ymd", "dmy", "mdy")
# As in POSIX, a year of two digits is in the hundred years from this one.
FIRST_SHORT_YEAR = 1969


@dataclass(frozen=True)
class Dates:
    """For each of a column's words: the days since 1970 or NaN, and whether it could be another date."""

    values: Floats
    ambiguous: Flags
    # The order that the words with no month's name and no leading year are in.
    order: DateOrder | None


def read_dates(words: pa.Array, order: DateOrder | None, usual: DateOrder | None) -> Dates | None:
    """None unless most are dates. `usual` settles what neither the words nor `order` do."""
    if not re.search("[0-9]", "".join(words[:50].to_pylist())):
        return None
    parts = pc.extract_regex(pc.utf8_lower(words), _DATE)
    if 2 * parts.null_count >= len(words):
        return None
    fields = {field.name: x.fill_null("") for field, x in zip(parts.type, parts.flatten(), strict=True)}
    days = {each: _days(fields, each) + _time(fields) for each in _ORDERS}
    is_plain = as_flags(pc.match_substring_regex(fields["first"], "^[0-9]{4}"))
    short = ~is_plain & as_flags(pc.equal(pc.binary_length(fields["third"]), 2))
    counts = {each: np.isfinite(days[each][~is_plain]).sum() for each in _ORDERS}
    best = [order] if order else [each for each in _ORDERS if counts[each] == max(counts.values())]
    chosen = usual if usual in best else best[0]
    values = np.where(is_plain, days["ymd"], days[chosen])
    if not (order or 2 * np.isfinite(values).sum() > len(words)):
        return None
    doubtful = short | np.any([days[each] != values for each in best], axis=0)
    ambiguous = doubtful & ~is_plain & np.isfinite(values) & (chosen not in (order, usual))
    return Dates(values, ambiguous, None if is_plain.all() or ambiguous.any() else chosen)


def _numbers(words: pa.Array) -> Floats:
    """NaN for nothing, or a name."""
    numeric = pc.if_else(pc.match_substring_regex(words, "[0-9]"), pc.utf8_ltrim(words, "+"), None)
    return np.array(numeric.cast(pa.float64()))


def _days(fields: dict[str, pa.Array], order: DateOrder) -> Floats:
    words = dict(zip(order, (fields["first"], fields["second"], fields["third"]), strict=True))
    year, month, day = (_numbers(words[letter]) for letter in "ymd")
    named = np.asarray(pc.index_in(words["m"], pa.array(list(_MONTHS))).fill_null(-1))
    month = np.where(named < 0, month, np.take(list(_MONTHS.values()), named))
    digits = np.asarray(pc.binary_length(words["y"]))
    year = np.where(digits == 2, (year - FIRST_SHORT_YEAR) % 100 + FIRST_SHORT_YEAR, year)
    valid = np.isin(digits, (2, 4)) & (year > 0) & (month >= 1) & (month <= 12) & (day >= 1)
    months = np.where(valid, 12 * (year - 1970) + month - 1, 0).astype("M8[M]")
    days = days_of(months) + day - 1
    return np.where(valid & (days < days_of(months + np.timedelta64(1, "M"))), days, np.nan)


def _time(fields: dict[str, pa.Array]) -> Floats:
    """As a share of a day, in UTC if it has a zone."""
    names = ("hour", "minute", "seconds", "zone", "zone_minutes")
    hour, minute, seconds, zone, zone_minutes = (np.nan_to_num(_numbers(fields[name])) for name in names)
    morning, evening = (as_flags(pc.equal(fields["half"], half)) for half in ("am", "pm"))
    hour = np.where(morning | evening, hour % 12 + 12 * evening, hour)
    minutes = 60 * (hour - zone) + minute - np.copysign(zone_minutes, zone)
    return np.asarray((60 * minutes + seconds) / 86_400)
