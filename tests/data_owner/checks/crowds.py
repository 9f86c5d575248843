"""Invented populations as data frames, and ways to run the commands on them and to follow their advice."""

import random
import re
import shlex
from datetime import date, timedelta

import polars as pl
from typer.testing import CliRunner

from data_owner.cli import app
from data_owner.messages.catalogue import COMMAND_LINE

THIS_YEAR = date.today().year


def crowd(people=400, seed=0, born=(1930, 2005)):
    rng = random.Random(seed)

    def word():
        return "".join(rng.choice("bdfgklmnprstvz") + rng.choice("aeiou") for _ in range(3)).title()

    def day(first, last):
        return str(date(first, 1, 1) + timedelta(rng.randrange(365 * (last - first + 1))))

    return pl.DataFrame(
        {
            "id": f"R{at}",
            "given_name": word(),
            "surname": word(),
            "birth_date": day(*born),
            "sex": rng.choice("FM"),
            "postcode": f"{rng.randrange(1000, 60000):05}",
            "health_no": str(rng.randrange(4 * 10**9, 5 * 10**9)),
            "admitted": day(THIS_YEAR - 9, THIS_YEAR - 1),
        }
        for at in range(people)
    )


def admissions(people, header="MRN", most=4):
    """One to `most` rows for each, in a random order, with a typing error in some."""
    rows = people.with_row_index("at").with_columns(pl.format("7{}", "at").alias(header))
    rows = rows[[at for at in range(people.height) for _ in range(1 + at % most)]].drop("at")
    rows = rows.sample(fraction=1, shuffle=True, seed=1).with_columns(id=pl.format("A{}", pl.int_range(pl.len())))
    return rows.with_columns(pl.when(every(11)).then(pl.col("given_name") + "h").otherwise("given_name"))


def every(nth):
    return pl.int_range(pl.len()) % nth == 0


def saved(folder, frame, name="people.csv"):
    frame.write_csv(folder / name)
    return folder / name


def run(*arguments):
    with COMMAND_LINE.advising():
        return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def ready_command(draft):
    """The arguments of the command line that ends a draft, as a shell would split it."""
    program, *arguments = shlex.split(draft.splitlines()[-1].removeprefix("# "))
    assert program == "data-owner"
    return arguments


def flags(advice, name):
    """Each use of this flag in a piece of advice, as arguments."""
    return [part for use in re.findall(rf'--{name} (?:"[^"]*"|\S*\w)', str(advice)) for part in shlex.split(use)]
