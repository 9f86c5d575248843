"""The words that cleaning knows, as `to_ascii` spells them."""

# English, German, French, Spanish, Portuguese, Italian and Dutch.
_MONTH_NAMES = (
    "jan january januar janner janv janvier ene enero janeiro gen gennaio januari",
    "feb february februar fev fevr fevrier febrero fevereiro febbraio februari",
    "mar march marz maerz mrz mars marzo marco mrt maart",
    "apr april avr avril abr abril aprile",
    "may mai mayo maio mag maggio mei",
    "jun june juni juin junio junho giu giugno",
    "jul july juli juil juillet julio julho lug luglio",
    "aug august aout ago agosto augustus",
    "sep sept september septembre septiembre set setembro settembre",
    "oct october okt oktober octobre octubre out outubro ott ottobre",
    "nov november novembre noviembre novembro",
    "dec december dez dezember decembre dic diciembre dezembro dicembre",
)
MONTHS = {name: number for number, names in enumerate(_MONTH_NAMES, 1) for name in names.split()}

_CATEGORY_SPELLINGS = {
    "f": "female woman weiblich w femme feminin femenino feminino mujer femmina vrouw",
    "m": "male man mannlich maennlich homme masculin masculino hombre maschio",
    "y": "yes true",
    "n": "no false",
}
CATEGORY_SYNONYMS = {
    **{name: str(number) for name, number in MONTHS.items()},
    **{word: level for level, spellings in _CATEGORY_SPELLINGS.items() for word in spellings.split()},
}

# Nobody is called any of these, so they mean "no value" in every field.
MISSING = frozenset(
    {
        *("n/a", "n.a.", "n.a", "n/k", "\\n", "<na>", "(null)", "<null>", "[null]", "(blank)", "(none)"),
        *("unknown", "not known", "not stated", "not recorded", "not available", "not applicable"),
        *("#n/a", "#null!", "#value!", "#ref!", "#name?", "#num!", "#div/0!"),
    }
)
# People are called these, so they mean "no value" in every field but a name.
MISSING_UNLESS_NAME = frozenset({"na", "nan", "nat", "nil", "none", "null", "missing", "unk"})
# How programs write a missing value, case and all. In a name field, the rest of the file decides what they mean.
EXPORTED_NULLS = ("NULL", "null", "NA", "NaN", "nan", "None")
