"""What a file would do to a study's people, as the owner is shown it before anything is sent."""

from dataclasses import dataclass

from data_owner.messages.errors import Note


@dataclass(frozen=True)
class Plan:
    """How many people are `new`, `corrected`, `dropped` and `unchanged`, and how many rows are `left_out` as withdrawn.

    Somebody who was dropped and comes back is new, and somebody who takes another's ID is corrected. The unchanged
    include those whom a top-up does not mention.
    Each of the `stops` is a sign of a wrong file, and the file is sent only if the owner says so.
    """

    new: int = 0
    corrected: int = 0
    dropped: int = 0
    unchanged: int = 0
    left_out: int = 0
    stops: tuple[Note, ...] = ()
