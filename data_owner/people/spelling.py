"""How alike two values are as text, for many pairs at once: edit distances, short forms and nicknames."""

from functools import cached_property
from itertools import permutations

import numpy as np
import polars as pl
from numpy.typing import NDArray
from rapidfuzz.distance import OSA
from rapidfuzz.process import cpdist

from data_owner.people.judgement import Mask

Indices = NDArray[np.integer]

LONGEST = 32  # characters; longer values are compared by their start

# Forms of a given name that neither a typing error nor a cut-off ending explains. Most are English or Spanish.
_NICKNAMES = """
abigail abby gail, albert bert, alejandro alex, alexander alec sandy sasha xander, alexandra sandra sasha lexi,
alfred fred alfie, amanda mandy, andrew andy drew, angela angie, ann anne annie nancy, anthony tony, antonio tony toni,
arthur artie, barbara barbie babs, benjamin benny, bernard bernie, beverly bev, caroline carrie, charles charlie chuck
chas, catherine katherine kathryn cathy kathy kate katie kitty kay, charlotte lottie charlie, christina christine tina
chrissy, christopher kit, concepcion concha, cynthia cindy, daniel danny, david dave davy, deborah debra debbie,
dennis denny, dolores lola, donald donnie, dorothy dot dottie dolly, eduardo lalo, edward ed eddie ted teddy ned,
eleanor ellie nell nora, elizabeth liz lizzie beth betty betsy bess libby lisa, enrique quique, eugene gene,
florence flossie, frances fanny frankie, francis frank, francisco paco pancho, frederick freddie fritz, geoffrey jeff,
george geo georgie, gerald gerry jerry, guadalupe lupe, guillermo memo, harold harry hal, helen nell, henry harry hank,
ignacio nacho, isabel isabella bella, jacob jake, jacqueline jackie, james jim jimmy jamie jas, jennifer jenny,
jessica jessie, jesus chuy, john jack johnny jno, jonathan jonny, jose pepe, joseph joe joey, josephine josie,
judith judy, kathleen kathy kate katie, kenneth kenny, lawrence laurence larry, leonard lenny, manuel manolo manny,
margaret maggie meg peg peggy marge margie madge greta, martha marty, martin marty, mary molly polly mae, matthew matty,
michael mike mick mickey, michelle shelly, mohammed mohammad mohamed mohamad muhammad muhammed mohd md,
nicholas nick nicky, nicole nikki, oliver ollie, patricia patty patsy trish tricia, patrick paddy, rebecca becky becca,
richard rick ricky dick richie, robert rob robbie bob bobby bert robt, ronald ronnie, samantha sammy, samuel sammy,
sandra sandy, sarah sara sally sadie, stephen steven steve, susan susanna sue susie, terence terrence terry,
theodore ted teddy, theresa teresa terry tess, thomas tom tommy thos, timothy timmy, victoria vicky vicki tori,
virginia ginny, walter wally, william bill billy will willie liam wm, zachary zack
"""


class Lexicon:
    """A file's distinct values in alphabetical order. A value's code is its place, and code 0 is the missing value."""

    def __init__(self, values: pl.DataFrame) -> None:
        distinct = pl.concat([pl.Series([""]), *(column.drop_nulls().unique() for column in values)])
        self.texts = distinct.unique().sort()
        self._spelt = self.texts.str.replace_all(" ", "", literal=True).str.head(LONGEST)
        self.lengths = self._spelt.str.len_bytes().cast(pl.Int16).to_numpy()
        self.starts = np.zeros((len(self.texts), len("YYYYMMDD")), np.uint8)  # the first characters, as bytes
        self._letter_sets = np.zeros(len(self.texts), np.uint64)  # a bit for each character that the value has
        as_bytes = self._spelt.cast(pl.Binary)
        for place in range(self.lengths.max()):
            letters = as_bytes.bin.get(place, null_on_oob=True).fill_null(0).to_numpy()
            self._letter_sets |= (letters > 0).astype(np.uint64) << (letters % 64)
            if place < self.starts.shape[1]:
                self.starts[:, place] = letters

    def codes(self, values: pl.Series) -> NDArray[np.uint32]:
        """The code of each value, or 0 for one that the file does not have."""
        known = self.texts.to_frame("text").with_row_index("code")
        found = values.to_frame("text").join(known, on="text", how="left", maintain_order="left")
        return found["code"].fill_null(0).to_numpy()

    def distances(self, left: Indices, right: Indices, limit: Indices | int) -> NDArray[np.int16]:
        """The edit distance of each pair, spaces aside, or `LONGEST` where it is above the limit.

        An edit inserts, deletes or changes a letter, or swaps two neighbours. So it changes the length by one at most,
        and brings in one new letter at most, which rules out most pairs.
        """
        ours, theirs = self._letter_sets[left], self._letter_sets[right]
        least = np.maximum(np.bitwise_count(ours & ~theirs), np.bitwise_count(theirs & ~ours))
        near = np.flatnonzero(np.maximum(least, np.abs(self.lengths[left] - self.lengths[right])) <= limit)
        found = np.full(len(left), LONGEST, np.int16)
        found[near] = cpdist(*(self._spelt.gather(side[near]).to_list() for side in (left, right)), scorer=OSA.distance)
        found[found > limit] = LONGEST
        return found

    def is_short_form(self, left: Indices, right: Indices) -> Mask:
        """Whether one value's words are all among the other's, or one is the start of the other."""
        ours, theirs = self._letter_sets[left], self._letter_sets[right]
        near = np.flatnonzero(((ours & theirs) == ours) | ((ours & theirs) == theirs))
        pairs = pl.DataFrame({"a": self.texts.gather(left[near]), "b": self.texts.gather(right[near])})
        tests = []
        for whole, part in (pl.col("a"), pl.col("b")), (pl.col("b"), pl.col("a")):
            tests.append(part.str.split(" ").list.set_difference(whole.str.split(" ")).list.len() == 0)
            tests.append(whole.str.starts_with(part))
        found = np.zeros(len(left), np.bool_)
        found[near] = pairs.select(pl.any_horizontal(tests)).to_series().to_numpy()
        return found

    def is_nickname(self, left: Indices, right: Indices) -> Mask:
        """Whether the two are well-known forms of one given name."""
        return np.isin(left.astype(np.int64) << 32 | right, self._nicknames)

    @cached_property
    def _nicknames(self) -> NDArray[np.int64]:
        pairs = (pair for forms in _NICKNAMES.split(",") for pair in permutations(forms.split(), 2))
        left, right = (self.codes(pl.Series(names)) for names in zip(*pairs, strict=True))
        return (left.astype(np.int64) << 32 | right)[(left > 0) & (right > 0)]
