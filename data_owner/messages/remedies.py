"""What a remedy is: words, and the options that it sets or the commands that it runs.

    Remedy("If the file lacks it, pass {}.", Option("without", "{field}"))

For an error whose fact `field` is `sex`, the command line fills the gap with `--without sex`, and Python with
`without="sex"`. The page shows a button, "Link without sex", in place of the sentence.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

Facts = Mapping[str, object]

# Values that stand for what the owner has to choose, as in `--id-column HEADER`.
PLACEHOLDERS = frozenset({"FIELD", "HEADER", "TO"})
# As the ID column, it gives each row its number in the file. A face offers it beside the file's own headers.
ROW_NUMBERS = "(row number)"


@dataclass(frozen=True)
class Option:
    """An option, by its flag's name with underscores, and a value as that flag takes it.

    The value may name facts, as in `{field}`. With several lines, the option is given once for each. `among` names a
    fact that lists the possible values, for a face that can offer each.
    """

    name: str
    value: str = ""
    among: str | None = None

    def values(self, facts: Facts) -> list[str]:
        """With these facts filled in. There are none if the option is only named."""
        return self.value.format_map(facts).split("\n") if self.value else []


@dataclass(frozen=True)
class Command:
    """A command, which is also a function of the Python API."""

    name: Literal[
        "accept",
        "amend",
        "check",
        "dedupe",
        "delete",
        "invite",
        "join",
        "link",
        "set_passphrase",
        "status",
        "undo",
        "withdraw",
    ]


Together = tuple[Option, ...]  # options that help only if all are set, and so make one button
Action = Option | Together | Command


class Remedy:
    """One thing to do. `words` is a format string, with a `{}` for each action and with the names of facts.

    The page has buttons in place of options, and no commands. So it shows the words only of a remedy without actions,
    unless `page` gives it words of its own. `when` names a fact without which the remedy does not hold, and `unless`
    one with which it does not.
    """

    def __init__(
        self, words: str, *actions: Action, page: str | None = None, when: str | None = None, unless: str | None = None
    ) -> None:
        self.words, self.actions = words, actions
        self.page_words = ("" if actions else words) if page is None else page
        self.when, self.unless = when, unless

    @property
    def settings(self) -> list[Together]:
        """Each way of setting options that it offers."""
        settings = (action for action in self.actions if not isinstance(action, Command))
        return [(setting,) if isinstance(setting, Option) else setting for setting in settings]

    def holds(self, facts: Facts) -> bool:
        """Whether it is a remedy for a message with these facts."""
        is_called_for = self.when is None or facts.get(self.when) is not None
        return is_called_for and (self.unless is None or facts.get(self.unless) is None)


Catalogue = Mapping[str, list[Remedy]]


def remedies_for(catalogue: Catalogue, code: str, facts: Facts) -> list[Remedy]:
    """There are none where the cause says all that is needed."""
    return [remedy for remedy in catalogue.get(code, []) if remedy.holds(facts)]
