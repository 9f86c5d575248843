"""Forms of a given name that neither a typing error nor a cut-off ending explains. Most are English or Spanish."""

from collections.abc import Iterator
from itertools import permutations

_FORMS = """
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


def nickname_pairs() -> Iterator[tuple[str, str]]:
    """Every two forms of one name, both ways round."""
    for forms in _FORMS.split(","):
        yield from permutations(forms.split(), 2)
