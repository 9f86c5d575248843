"""An owner's side of a standing study, in memory."""

from dataclasses import replace as replaced

from data_owner.encoding import encoding_of
from data_owner.encoding.files import encode_file
from data_owner.messages.errors import ignore
from data_owner.people.sketches import SKETCHES
from data_owner.project import withdrawals
from data_owner.project.invitation import Agreement
from data_owner.project.source import Source
from data_owner.project.study_tables import StudyTables, completed, marking, read_tables
from data_owner.project.top_ups import TopUp, remembering
from data_owner.reading import as_input, read_options
from protocol.schema import Schema
from protocol.terms import Terms

KEY, REF_KEY = bytes(32), bytes(range(32))
FIELDS = {"given_name": "name", "surname": "name", "birth_date": "date", "postcode": "code", "health_no": "code"}
SCHEMA = Schema(fields=FIELDS)


class Study:
    """An owner's tables, and beside them what a linkage unit would hold after its submissions."""

    def __init__(self, first, schema=SCHEMA, **reading):
        terms = Terms(**encoding_of(schema).terms(), result="keys", standing=True)
        self.agreement = Agreement.model_construct(terms=terms, record_schema=schema)
        self.tables, self.unit = read_tables(None, None), {}
        self.link(first, **reading)

    def as_release_2(self):
        """It kept no traces, and sketches only with a person column."""
        lacking = ["traces", *(() if self.tables.first.person_column else SKETCHES)]
        self.tables = replaced(self.tables, records=completed(self.tables.records.drop(lacking)))
        return self

    def revise(self, file, replace=False, sent_before=False, **reading):
        source = Source(as_input(file), read_options(**reading))
        top_up = TopUp(source, self.tables, self.agreement, REF_KEY, replaces=replace, sent_before=sent_before)
        revision = top_up.revise(encoded := top_up.encode(KEY, ignore, KEY.hex()))
        return revision, remembering(self.tables.first, top_up.options, encoded.conventions)

    def link(self, *arguments, **options):
        """Whatever the plan's stops."""
        return self._apply(*self.revise(*arguments, **options))

    def withdraw(self, ids):
        self.named = withdrawals.find_people(ids, self.tables, REF_KEY)
        removal = withdrawals.removing(self.named, self.tables.records, REF_KEY)
        self.unit = {ref: filters for ref, filters in self.unit.items() if ref not in set(self.named.refs)}
        self.tables = replaced(self.tables, records=removal.records, absent=removal.absent)
        return removal

    def readmit(self, ids):
        tables = self.tables
        named = withdrawals.find_people(ids, tables, REF_KEY, to_readmit=True)
        self.tables = replaced(tables, absent=marking(tables.absent, named.refs, withdrawn=False))

    def _apply(self, change, first):
        sent = dict(change.variants.group_by("ref").agg("filter").iter_rows())
        assert all(self.unit.get(ref) != filters for ref, filters in sent.items())
        gone = set(change.withdrawals)
        self.unit = {ref: filters for ref, filters in (self.unit | sent).items() if ref not in gone}
        self.tables = StudyTables(change.records, change.absent, None, first)
        return change

    @property
    def refs(self):
        return dict(self.tables.records.select("id", "ref").drop_nulls().iter_rows())

    def assert_is_as(self, rows, **reading):
        """The same people with the same variants as if these rows were the first file, under whatever refs."""
        whole = encode_file(as_input(rows), self.agreement.record_schema, KEY, read_options(**reading))
        variants, people = {}, dict(zip(whole.ids, whole.row_people.tolist(), strict=True))
        for person, packed in zip(whole.people.tolist(), whole.filters, strict=True):
            variants.setdefault(person, []).append(packed.tobytes())
        assert len(self.unit) == len(set(self.refs.values())) == len(variants)
        assert {id: self.unit[ref] for id, ref in self.refs.items()} == {id: variants[p] for id, p in people.items()}


def stops(revision):
    return [stop.code for stop in revision.plan.stops]
