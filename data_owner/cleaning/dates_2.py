# ALIAS: export/phrases.py is to call dates.read_date(cell, Conventions(date_order=order), RULES[2]).
from data_owner.cleaning import dates
from data_owner.cleaning.rules import RULES
from data_owner.reading import Conventions, DateOrder


def DateStyle(order: DateOrder | None) -> Conventions:  # noqa: N802
    return Conventions(date_order=order)


def read_date(value: str, style: Conventions) -> str:
    return dates.read_date(value, style, RULES[2])
