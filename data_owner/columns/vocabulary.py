"""The words that cleaning knows, as `to_ascii` spells them. They decide bits, so a released list never changes.

They are English, German, French, Spanish, Portuguese, Italian and Dutch. Some lists also have Scandinavian, Polish
and Russian words.
"""

import re

from protocol.text import to_ascii

WORD = re.compile(r"[a-z0-9]+")
_APOSTROPHES = re.compile(r"['`]")
_ZERO_FRACTION = re.compile(r"(?![0-9]{1,3}[.,]000$)([0-9]+)[.,]0+")  # but 4,000 is four thousand


def words(value: str) -> list[str]:
    """The runs of letters and digits. An apostrophe parts no word: King's is `kings`."""
    return WORD.findall(_APOSTROPHES.sub("", to_ascii(value)))


def without_zero_fraction(value: str) -> str:
    """Undo what a pass through a floating-point column does to a whole number."""
    return whole[1] if (whole := _ZERO_FRACTION.fullmatch(value)) else value


def _listed(text: str) -> tuple[str, ...]:
    """Entries are parted by white space, and the words of one entry by hyphens."""
    return tuple(entry.replace("-", " ") for entry in text.split())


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

# From each spelling of a category to the one that is encoded.
MONTH_SYNONYMS = {name: str(number) for name, number in MONTHS.items()}
SEX_SYNONYMS = {
    **dict.fromkeys(_listed("female woman weiblich w femme feminin femenino feminino mujer femmina vrouw"), "f"),
    **dict.fromkeys(_listed("male man mannlich maennlich homme masculin masculino hombre maschio"), "m"),
}
YES_AND_NO_SYNONYMS = {"yes": "y", "true": "y", "no": "n", "false": "n"}
CATEGORY_SYNONYMS = MONTH_SYNONYMS | SEX_SYNONYMS | YES_AND_NO_SYNONYMS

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

# Nobody is called these, so they go wherever they stand in a name.
TITLES = _listed("mr mrs ms miss mister mx dr phd esq revd mme mlle srta dottssa dhr mevr")
# Some of these are names too, so they go only from before another word.
LEADING_TITLES = _listed(
    "master doctor prof professor rev reverend sir dame herr frau madame monsieur mademoiselle senor senora sra dra "
    "senhor senhora signor signora dott mevrouw"
)
GENERATIONS = _listed("jr sr jnr snr junior senior ii iii iv")

# These stand for "not known" in a field of any kind.
UNKNOWN = _listed(
    """
    unknown unkown unknwn unidentified undisclosed unspecified refused declined withheld redacted anonymous tbc tbd
    not-known not-given not-provided not-stated not-recorded not-supplied dont-know do-not-know no-data
    unbekannt unbekannte unbekannter keine-angabe inconnu inconnue anonyme non-renseigne non-communique
    desconocido desconocida no-consta sin-datos no-identificado no-identificada desconhecido desconhecida ignorado
    ignorada nao-informado nao-identificado sconosciuto sconosciuta ignoto ignota onbekend onbekende okand ukjent ukendt
    nieznany nieznana brak-danych neizvestno neizvestnyy neizvestnaya
    """
)

# Nobody is called these.
NO_NAMES = _listed(
    """
    unnamed noname no-name fnu lnu nfn nln nmn nmi nn first-name last-name firstname lastname given-name surname
    forename no-middle-name dummy donotuse do-not-use testpatient testperson zztest sin-nombre sem-nome sans-nom
    """
)
# What a child is registered as before it has a name.
NEWBORNS = _listed(
    """
    baby-boy baby-girl babyboy babygirl baby-male baby-female boy-baby girl-baby male-infant female-infant infant-male
    infant-female infant-boy infant-girl male-child female-child baby-of infant-of twin-1 twin-2 twin-a twin-b twin-one
    twin-two twin-i twin-ii newborn new-born neonate neugeborenes saugling nouveau-ne nouveau-nee recien-nacido
    recien-nacida hijo-de hija-de rn-de recem-nascido recem-nascida neonato neonata pasgeborene noworodek
    """
)
# The same, but a few adults do have these as their given name.
MAYBE_NEWBORNS = _listed("baby infant boy girl male female twin child bebe rn junge madchen knabe garcon fille")
# One of these may be somebody's name. A name that is nothing but several of them is a description: Test Patient.
DESCRIPTIONS = (
    *MAYBE_NEWBORNS,
    *_listed(
        """
        test testing demo sample patient person client name adult man woman lady gentleman house resident trauma anon
        unk mann mannlich weiblich homme femme paciente prueba hombre mujer teste paziente prova
        """
    ),
)
# With no other name beside them, these are what is left of Unknown Male and its like.
LONE_DESCRIPTIONS = _listed("male female man woman adult patient mannlich weiblich homme femme hombre mujer paciente")
LINKING_WORDS = _listed("of the in")

# The names that forms, courts and programmers give to anybody. A few people do have them.
STOCK_NAMES = _listed(
    """
    john-doe jane-doe baby-doe jon-doe richard-roe jane-roe joe-bloggs fred-bloggs mickey-mouse minnie-mouse
    donald-duck max-mustermann erika-mustermann hans-muster fulano-tal fulana-tal fulano-de-tal fulana-de-tal
    pinco-pallino ola-nordmann kari-nordmann
    """
)

NO_ADDRESSES = _listed(
    """
    nfa n-f-a no-fixed-abode no-fixed-address no-address no-permanent-address address-unknown homeless undomiciled
    transient rough-sleeper general-delivery ofw o-f-w ohne-festen-wohnsitz kein-fester-wohnsitz wohnungslos obdachlos
    sdf s-d-f sans-domicile sans-domicile-fixe sans-abri sin-domicilio sin-domicilio-fijo sin-hogar sem-abrigo
    sem-endereco morador-de-rua senza-fissa-dimora dakloos zonder-vaste-woon-of-verblijfplaats uten-fast-bopel
    bezdomny bomzh
    """
)

# The first and last days of databases, spreadsheets and MUMPS, and what clerks type to get past a form.
NO_DATES = _listed(
    """
    00010101 11111111 17530101 18000101 18401231 18581117 18991230 18991231 19000000 19000100 19000101 19010101
    20991231 29991231
    """
)

# Words that are no name by themselves, and so stay with the word that follows: van der Berg, Al Hassan.
PARTICLES = (
    "abd abdel abdul abu al ben bin bint da dal das de degli del dela della den der di do dos du el ibn la las le los "
    "mac mc o saint san st te ten ter van vom von zu zur"
)
