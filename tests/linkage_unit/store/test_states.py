"""No state changes but as the table of transitions says."""

from itertools import product

import pytest
from sqlalchemy import Enum
from sqlalchemy.orm.attributes import set_committed_value

from linkage_unit.store.models import Base, Run
from linkage_unit.store.states import TRANSITIONS, RunState, TransitionError
from tests.linkage_unit.store.rows import ID

STATE_COLUMNS = {
    f"{column.table.name}.{column.name}": (mapper.class_, column.name, column.type.enum_class)
    for mapper in sorted(Base.registry.mappers, key=str)
    for column in mapper.columns
    if isinstance(column.type, Enum)
}


def test_the_table_holds_the_states_of_every_stored_thing():
    assert {kind for _, _, kind in STATE_COLUMNS.values()} == {type(new) for _, new in TRANSITIONS}
    assert len(STATE_COLUMNS) == 5


@pytest.mark.parametrize(("model", "column", "kind"), STATE_COLUMNS.values(), ids=STATE_COLUMNS)
def test_a_row_takes_the_listed_transitions_and_refuses_every_other(model, column, kind):
    for old, new in product([None, *kind], kind):
        row = model()
        set_committed_value(row, column, old)  # as if loaded
        if (old, new) in TRANSITIONS:
            setattr(row, column, new)
            assert getattr(row, column) is new
        else:
            with pytest.raises(TransitionError) as caught:
                setattr(row, column, new)
            assert caught.value.facts == {"old": old, "new": new}
            assert getattr(row, column) is old


def test_every_state_can_be_reached_and_none_is_left_once_it_is_final():
    reached = {None}
    for _ in TRANSITIONS:
        reached |= {new for old, new in TRANSITIONS if old in reached}
    assert reached == {None, *(state for _, _, kind in STATE_COLUMNS.values() for state in kind)}
    final = reached - {old for old, _ in TRANSITIONS}
    assert sorted(state.value for state in final) == [
        "cancelled",
        "closed",
        "done",
        "done",
        "erased",
        "failed",
        "failed",
        "left",
    ]


def test_a_refused_transition_undoes_its_whole_transaction(store):
    def skip_the_matching():
        with store.database.write() as session:
            run = session.get(Run, (ID, 1))
            run.attempts = 3
            session.flush()
            run.state = RunState.DONE

    with pytest.raises(TransitionError):
        skip_the_matching()
    with store.database.read() as session:
        run = session.get(Run, (ID, 1))
        assert (run.state, run.attempts) == (RunState.QUEUED, 0)
