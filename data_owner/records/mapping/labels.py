"""Value labels as they are linked on: without the number that some files put before each, as in `1. Male`."""

import re
from collections.abc import Mapping


def unnumbered(labels: Mapping[str, str], *, surely: bool) -> dict[str, str]:
    """What to read in place of each label that starts with its own code.

    Punctuation shows that the code only numbers the label. After a mere space or hyphen it may be a part of the value,
    as in `5 mg` or `12 High Street`. It is then dropped if all the labels have one and still differ without it, or if
    `surely` says to drop it in any case, as for a sex.
    """
    marked, bare = dict[str, str](), dict[str, str]()
    for code, label in labels.items():
        if start := re.match(rf"[\[(]?{re.escape(code)}([\]).:= -]+)(?=[^\W\d])", label):
            (bare if start[1].isspace() or start[1] == "-" else marked)[label] = label[start.end() :]
    all_differ = len({*marked.values(), *bare.values()}) == len(labels) > 1
    return marked | bare if surely or all_differ else marked
