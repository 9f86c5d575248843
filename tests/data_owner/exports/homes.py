"""A study's home in memory, with a file of invented people linked in it, and exports from that."""

from datetime import date, timedelta
from random import Random

import polars as pl

from data_owner.encoding import encoding_of
from data_owner.exports.columns import Selection
from data_owner.exports.linked import Linked
from data_owner.exports.rows import exported_rows
from data_owner.messages.errors import ignore
from data_owner.people.sketches import SKETCHES
from data_owner.project.invitation import Agreement
from data_owner.project.pseudonyms import Recipient
from data_owner.project.source import Source
from data_owner.project.state import LinkedColumns
from data_owner.project.study_tables import FOR_EXPORTS, completed, read_tables
from data_owner.project.top_ups import TopUp
from data_owner.project.traces import Tracer
from data_owner.reading import as_input, read_options
from protocol.schema import parse_schema
from protocol.terms import Terms
from tests.linkage_bench.people_reference import Population

FIELDS = {"given_name": "name", "surname": "name", "birth_date": "date", "sex": "category"}
FIELDS |= {"street": "text", "postcode": "code"}
READING = {
    "id_column": "Stay",
    "person_column": "MRN",
    "columns": {"given_name": "PatientName", "surname": "PatientName", "birth_date": "Born"},
}
LINKAGE_COLUMNS = ["MRN", "PatientName", "Born", "sex", "street", "postcode"]
KEY, EXPORT_KEY = b"k" * 32, b"e" * 32
RECIPIENT = Recipient("a team", EXPORT_KEY)


def stays(people=1200, seed=1):
    """A stay for each person, in households. The columns after `postcode` are clinical, or are not linked on."""
    rng = Random(seed)
    return pl.DataFrame(
        {
            "Stay": f"S{7000 + number}",
            "MRN": f"P{rng.randrange(10**6, 10**8)}",
            "PatientName": f"{person['surname'].upper()}, {person['given_name']}",
            "Born": person["birth_date"],
            **{name: person[name] for name in ("sex", "street", "postcode", "given_name", "surname")},
            "smoker": rng.choice("12"),
            "cause": rng.choice(["C34.1", "C18.7", "I21.9", "C61" if person["sex"] == "M" else "C50.9"]),
            "admitted": str(date(2021, 1, 1) + timedelta(rng.randrange(1500))),
        }
        for number, person in enumerate(Population(rng, common_names=False, households=0.3).draw(people))
    ).rename({"given_name": "first", "surname": "family"})


class Study:
    """`kept` is what the home has: a `standing` study's records, a `one-off` study's, or either from `release 2`."""

    def __init__(self, file, kept="standing", profile="filters", fields=FIELDS, reading=READING):
        self.schema = parse_schema({"encoding": {"profile": profile}, "fields": fields})
        terms = Terms(**encoding_of(self.schema).terms(), result="keys", standing=True)
        agreement = Agreement.model_construct(terms=terms, record_schema=self.schema)
        self.first = read_options(**reading)
        top_up = TopUp(Source(as_input(file), self.first), read_tables(None, None), agreement, KEY)
        self.records = top_up.revise(
            top_up.encode(KEY, ignore, None if "release 2" in kept else EXPORT_KEY.hex())
        ).records
        self.keys = self.records.select("id", person=pl.col("ref").bin.encode("hex")).drop_nulls().unique()
        self.columns = LinkedColumns().adding(
            ids=[self.first.id_column],
            people=filter(None, [self.first.person_column]),
            fields=[header for headers in self.first.columns.values() for header in headers],
        )
        self.master = KEY
        if "one-off" in kept:
            self.master, self.records = None, completed(self.records.select(FOR_EXPORTS))
        if kept == "one-off, release 2":
            self.first, self.records = None, completed(self.records.drop(SKETCHES))

    def export(self, file, *keep, disclose=(), yes=False, **reading):
        options = read_options(**reading)
        selection = Selection(as_input(file), options, self.schema, self.columns, self.first, keep, disclose)
        encoder = encoding_of(self.schema).encoder(self.master) if self.master else None
        linked = Linked(self.keys, self.records, self.schema, Tracer(self.schema, EXPORT_KEY), encoder)
        return exported_rows(selection, linked, RECIPIENT, yes=yes)
