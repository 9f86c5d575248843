"""What a header or a field's name says that its column holds, in the languages that health records mostly come in.

One table, `VOCABULARY`, answers three questions, each as strictly as a wrong answer demands:

- `topic_of` takes any of a header's words. A draft chooses a column's kind by it, and an export warns by it.
- `means` takes the whole header. It offers a column for a field, so `mother_surname` is never a surname.
- `attributes_of` takes any piece of a field's name. Cleaning and hashing depend on it, so its answers never change.
"""

import re
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property

from data_owner.columns.vocabulary import words
from protocol.schema import Kind, Schema
from protocol.text import header_key


class Attribute(Enum):
    """What a field says about a person. With an unfamiliar name it is `OTHER` or, for a name, a `FULL_NAME`."""

    GIVEN_NAME = auto()
    MIDDLE_NAME = auto()
    SURNAME = auto()
    FULL_NAME = auto()
    BIRTH_DATE = auto()
    BIRTH_YEAR = auto()
    BIRTH_MONTH = auto()
    BIRTH_DAY = auto()
    SEX = auto()
    ADDRESS = auto()
    POSTCODE = auto()
    PHONE = auto()
    OTHER = auto()


# What the people of one household have in common.
HOUSEHOLD = frozenset({Attribute.SURNAME, Attribute.ADDRESS, Attribute.POSTCODE, Attribute.PHONE})
BIRTH = frozenset({Attribute.BIRTH_DATE, Attribute.BIRTH_YEAR, Attribute.BIRTH_MONTH, Attribute.BIRTH_DAY})


@dataclass(frozen=True, eq=False)
class Topic:
    """Columns that a draft treats alike. It gives them a kind and a weight, or a reason for being left out."""

    kind: Kind | None = None
    weight: float = 1
    why_not: str = ""

    @property
    def keys(self) -> list[str]:
        """Every header key that stands for this topic."""
        return [key for term in VOCABULARY if term.topic is self for key in f"{term.anywhere} {term.alone}".split()]


@dataclass(frozen=True, eq=False)
class Term:
    """One thing that a column may hold, and the header keys for it, with spaces between them."""

    topic: Topic
    anywhere: str = ""  # a run of a header's words may spell one of these, as in `Date of Birth (UTC)`
    alone: str = ""  # only the whole header may
    perhaps: str = ""  # too vague to show the topic, but worth offering for a field that has no column: `year`
    is_offered: bool = True  # for a field with the `attribute`, since each of the keys means just that
    # A field of one of these kinds has the `attribute` if the pattern `stem` is found in its name's key. The empty
    # pattern is always found. These three decide bits, and never change; the keys above may.
    attribute: Attribute | None = None
    kinds: tuple[Kind, ...] = ()
    stem: str = ""

    @cached_property
    def keys(self) -> frozenset[str]:
        """All three sorts."""
        return frozenset(f"{self.anywhere} {self.alone} {self.perhaps}".split())


def _each(starts: str, ends: str) -> str:
    """Each start with each end: `zip post` and `code` give `zipcode postcode`."""
    return " ".join(start + end for start in starts.split() for end in ends.split())


SHARED_ID = Topic(Kind.CODE, weight=2)  # it nearly identifies a person, where a name only narrows the search
HOUSEHOLD_NUMBER = Topic(why_not="a whole household shares it")
ROW_ID = Topic(why_not="your own IDs, which the partner does not hold")
BIRTH_DATE = Topic(Kind.DATE)
EVENT_DATE = Topic(why_not="it is about an event, which the partner is unlikely to hold")
CLINICAL = Topic(why_not="it changes, or each organisation records it in its own way")
_DAY_OR_MONTH = Topic(Kind.CATEGORY)
_MIDDLE_NAME = Topic(Kind.NAME)
_SEX = Topic(Kind.CATEGORY)
_CONTACT = Topic(Kind.CODE)
PLACE = Topic(Kind.TEXT)
NAME = Topic(Kind.NAME)

_SHORT = (Kind.CODE, Kind.CATEGORY, Kind.NUMBER)
_ISSUED_FOR = "health healthcard healthinsurance insurance national nationalhealth citizen resident personal tax"

# A field for the town has the attribute of an address, and needs a column of its own.
TOWN = Term(
    PLACE,
    "suburb city town locality wohnort ville commune ciudad localidad municipio cidade citta comune woonplaats plaats "
    "gorod",
    alone="ort stadt",
)

# A header has the topic of the first term that fits, so the narrower terms come first. A term without an attribute
# is never offered for a field: a maiden name is not the surname, and `CAP` may be pneumonia.
VOCABULARY = (
    Term(
        SHARED_ID,
        "ssn socialsecurity socsec nhs nhsno nhsnumber chinumber chino medicare medicaid healthcard hcn phn ihi nhi "
        "nationalinsurance nino passport bsn cpr personnummer fodselsnummer pesel dni nif cpf codicefiscale nir ahv "
        f"versichertennummer kvnr snils {_each(_ISSUED_FOR, 'no nr num number id identifier')}",
        alone="chi",
    ),
    Term(
        HOUSEHOLD_NUMBER,
        "household hh hhid familyid familyno familynumber dwelling uprn addressid haushalt menage hogar",
    ),
    Term(
        ROW_ID,
        "id uid uuid guid key mrn rownum rownumber recordno recordnumber patientno patientnumber hospitalno "
        "hospitalnumber caseno casenumber patientid patid personid recid recordid rowid subjid usubjid pid patnr "
        "patientennummer fallnummer lfdnr identifier identifiant identificador patientnum patientnr patno personno "
        "personnumber clientno clientnumber memberno membernumber urn urno chartno chartnumber",
        alone="no nr num number nummer numero row index ref reference record unnamed0",
    ),
    Term(
        Topic(why_not="it is about someone or something other than the person"),
        "doctor physician gp consultant clinician surgeon provider practice hospital clinic ward facility department "
        "nextofkin kin emergency guardian spouse employer insurer user username file arzt klinik medecin",
    ),
    Term(
        CLINICAL,
        "diagnosis diagnose diagnostic icd tumour tumor morphology histology stage grade procedure treatment drug "
        "medication result test status outcome note notes comment comments remark remarks bemerkung description "
        "score amount cost price salary income weight height bmi age alter edad eta leeftijd",
    ),
    Term(
        Topic(why_not="too many people share each value"),
        "salutation honorific prefix suffix anrede country nationality language ethnicity ethnic origin race "
        "religion marital",
        alone="title titel state county region province land bundesland pays pais",
    ),
    Term(
        Topic(Kind.TEXT),
        "birthplace placeofbirth birthcity birthtown cityofbirth geburtsort lieudenaissance lieunaissance "
        "lugardenacimiento luogodinascita geboorteplaats",
        is_offered=False,
        attribute=Attribute.OTHER,  # the text that is no address
        kinds=(Kind.TEXT,),
        stem=r"birth|geburt|naissance|nacimiento|nascita|geboorte|mail|name$|title",
    ),
    Term(
        Topic(Kind.CODE),
        "birthyear yearofbirth yob dobyear dobyy dobyyyy byear geburtsjahr anneedenaissance anneenaissance "
        "anodenacimiento annodinascita geboortejaar",
        alone=_each("birth dob", "yr y yy yyy yyyy"),
        perhaps=f"year {_each('b', 'yr y yy yyy yyyy')}",
        attribute=Attribute.BIRTH_YEAR,
        kinds=_SHORT,
        stem=r"year|^yob$|yy$|jahr|annee|^ann?o|jaar",
    ),
    Term(
        _DAY_OR_MONTH,
        "birthmonth monthofbirth dobmonth dobmon dobmm bmonth geburtsmonat",
        alone="birthmon birthmm",
        perhaps="month mob bmon bmm",
        attribute=Attribute.BIRTH_MONTH,
        kinds=_SHORT,
        stem=r"month|^mob$|dobmon|dobmm|monat|^mois|^mese?(de|di|$)|maand",
    ),
    Term(
        _DAY_OR_MONTH,
        "dayofbirth dobday dobdd",
        alone="birthdd",
        perhaps="day birthday bday bdd",
        attribute=Attribute.BIRTH_DAY,
        kinds=_SHORT,
        stem=r"day|dobdd|geburtstag|^jour|^dia(de|$)|giorno",
    ),
    Term(
        BIRTH_DATE,
        "dob birthdate birthday dateofbirth born bdate birthdt brthdtc geburtsdatum geburtstag gebdatum gebdat "
        "geboren datenaissance ddn fechanacimiento fechanac geboortedatum fodelsedatum fodselsdato dataurodzenia "
        "datarozhdeniya imerominiagennisis chushengriqi shengri",
        alone="birthdat birthdtc brthdat brthdate brthday brthdt datbirth datebirth datofbirth geburtsdat gebtag "
        "datnaissance datdenaissance datedenaissance fechadenac fechadenacimiento "
        f"{_each('data datade datadi', 'nascita nascimento')}",
        attribute=Attribute.BIRTH_DATE,
        kinds=(Kind.DATE,),
    ),
    Term(BIRTH_DATE, "bday naissance nacimiento nascimento nascita", alone="birth"),
    Term(
        EVENT_DATE,
        "date datum fecha dt time timestamp admission admitted discharge discharged death died dod visit created "
        "updated modified diagnosed",
    ),
    Term(
        _MIDDLE_NAME,
        "middle middlename mname",
        alone="mi middlenames middleinitial mnames minitial",
        perhaps="secondname secondnames secondinitial",
        attribute=Attribute.MIDDLE_NAME,
        kinds=(Kind.NAME, Kind.CATEGORY),
        stem=r"middle|initial|^mi$|^mname|second(given|fore)?name|otchestvo",
    ),
    Term(_MIDDLE_NAME, "initial initials"),
    Term(
        _SEX,
        "sex gender geschlecht sexe sexo sesso geslacht kjonn plec xingbie",
        alone=_each("sex sexe sexo gender", "code cd"),
        attribute=Attribute.SEX,
        kinds=_SHORT,
        stem=r"sex|gender|geschlecht|sesso|geslacht|kjonn|^plec|xingbie|^(kon|pol|fylo)$",
    ),
    Term(_SEX, alone="kon pol fylo"),
    Term(
        _CONTACT,
        "postcode postalcode zip zipcode plz postleitzahl codepostal codigopostal postnummer postnr kodpocztowy",
        alone="pcode zip5",
        attribute=Attribute.POSTCODE,
        kinds=(Kind.CODE, Kind.TEXT),
        stem=r"post|zip|plz|pocztowy|indeks|^(cp|cap|cep|pcode)$",
    ),
    Term(_CONTACT, "postal indeks", alone="cp cap cep"),
    Term(
        _CONTACT,
        "phone telephone tel mobile telefon telefonnummer telefono telefone telefoon",
        alone=_each("phone telephone", "no number"),
        attribute=Attribute.PHONE,
        kinds=(Kind.CODE,),
        stem=r"phone|tele?f|^tel|mobile",
    ),
    Term(
        Topic(Kind.CODE, weight=0.5),  # a code's share of the filter is meant for a long one, which few people share
        "housenumber houseno streetnumber streetno hausnummer hausnr huisnummer",
        is_offered=False,
        attribute=Attribute.ADDRESS,
        kinds=(Kind.CODE,),
        stem=r"house|street|haus|huis",
    ),
    Term(
        PLACE,
        "address addr street strasse adresse anschrift rue direccion calle domicilio endereco morada indirizzo adres "
        "straat ulica dizhi",
        alone=f"streetname streetaddr streetaddress {_each('addr address streetaddr streetaddress', '1 line line1')}",
        attribute=Attribute.ADDRESS,
        kinds=(Kind.TEXT,),
    ),
    TOWN,
    Term(PLACE, "email", alone="via"),
    Term(
        NAME,
        "forename forenames firstname givenname fname vorname prenom prenoms voornaam fornamn fornavn imie imya",
        alone=f"first given forenm {_each('given first christian', 'name names nm')}",
        perhaps="fnames fnm",
        attribute=Attribute.GIVEN_NAME,
        kinds=(Kind.NAME,),
        stem=r"given|first|forename|christian|^fname|vorname|prenom|^nombres?$|^nome$|voornaam|fornamn|fornavn|imie"
        r"|^imya|^ming$|^onoma",
    ),
    Term(
        NAME,
        "surname lastname familyname lname sname nachname familienname nom apellido apellidos cognome sobrenome "
        "achternaam efternamn efternavn etternavn nazwisko familiya eponymo",
        alone=f"last family nomdefamille etternamn {_each('sur last family', 'names nm')}",
        perhaps="lnames lnm snames snm",
        attribute=Attribute.SURNAME,
        kinds=(Kind.NAME,),
        stem=r"surname|last|famil|maiden|^[ls]name|nachname|geburtsname|^nom(de|$)|apell?ido|cognome|sobrenome"
        r"|achternaam|efterna|etternavn|nazwisko|^xing$|eponymo",
    ),
    Term(
        NAME,
        "name fullname naam fio xingming",
        alone="wholename completename nomcomplet nombrecompleto nominativo",
        attribute=Attribute.FULL_NAME,
        kinds=(Kind.NAME,),
    ),
    Term(NAME, "names maidenname geburtsname nombre nome apelido otchestvo onoma", alone="xing ming"),
)
TOPICS = tuple(dict.fromkeys(term.topic for term in VOCABULARY))

# Beside a given name alone, these are the surname, as in German.
JUST_NAME = ("name", "naam", "navn", "namn")

# A field has the first of these that fits: `prenom` is a given name before it is a `nom`.
_PRECEDENCE = (
    *(Attribute.MIDDLE_NAME, Attribute.GIVEN_NAME, Attribute.SURNAME, Attribute.FULL_NAME, Attribute.SEX),
    *(Attribute.BIRTH_DATE, Attribute.BIRTH_YEAR, Attribute.BIRTH_MONTH, Attribute.BIRTH_DAY),
    *(Attribute.POSTCODE, Attribute.PHONE, Attribute.OTHER, Attribute.ADDRESS),
)
_STEMS = [(attribute, term) for attribute in _PRECEDENCE for term in VOCABULARY if term.attribute is attribute]
_OFFERED = {one: [term for term in VOCABULARY if term.attribute is one and term.is_offered] for one in Attribute}
_OF_BIRTH = "birth|born|dob|geb|nais|nac|nasc"

# All that may stand before a key and leave it the person's own.
_WHOSE = (
    *("", "patient", "patienten", "patients", "pat", "pt", "person", "client", "member", "participant", "subject"),
    *("home", "current", "legal", "residential"),
)
_ID_ENDING = re.compile(r".*(id|key|no|nr|num|number|nummer|numero|ref|mrn|identifier)|id.*|ur")
_NO_ID = re.compile(r"phone|tel|mobile|house|street|haus|huis|flat")
# The system of a FHIR identifier names who issued it, so `https://leeds.nhs.uk/patients` is no NHS number.
_SYSTEM = re.compile(r"https?://|urn:\S")
_WORD_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})|(?<=[A-Za-z])(?=[0-9])")


def header_words(header: str) -> list[str]:
    """BirthDate, birth_date and Birth Date have the same words."""
    return words(_WORD_BREAK.sub(" ", header))


def topic_of(header: str) -> Topic | None:
    """What this header says that its column holds, if it is a familiar one."""
    return next(iter(topics_of(header)), None)


def topics_of(header: str) -> list[Topic]:
    """All that its words could say, the likeliest first: `Surname at diagnosis` is clinical, and a name."""
    if _SYSTEM.match(header):
        return [ROW_ID]
    parts = header_words(header)
    runs = {"".join(parts[start:end]) for end in range(len(parts) + 1) for start in range(end)}
    return [
        term.topic
        for term in VOCABULARY
        if runs.intersection(term.anywhere.split()) or "".join(parts) in term.alone.split()
    ]


def means(key: str, what: Attribute | Term) -> bool:
    """Whether a header key is a usual word for the person's own surname, say: `patientlastname`, but not `gpname`."""
    bare = {key.removeprefix(whose) for whose in _WHOSE}
    terms = [what] if isinstance(what, Term) else _OFFERED[what]
    return any(bare & term.keys for term in terms)


def is_familiar(key: str) -> bool:
    """Whether a header key means any attribute."""
    return any(means(key, attribute) for attribute in Attribute)


def may_be_an_id(key: str) -> bool:
    """Whether a header key is that of an ID, or ends like one."""
    return bool(_ID_ENDING.fullmatch(key) or key in ROW_ID.keys) and not (_NO_ID.match(key) or is_familiar(key))


def attributes_of(schema: Schema) -> dict[str, Attribute]:
    """Each field's attribute.

    A field called `name` is whichever of the given name and the surname the schema lacks. A date is the birth date,
    unless it stands beside one that is called so.
    """
    found = {name: _attribute(header_key(name), spec.kind) for name, spec in schema.fields.items()}
    unnamed = [name for name, attribute in found.items() if attribute is Attribute.FULL_NAME]
    lacking = {Attribute.GIVEN_NAME, Attribute.SURNAME}.difference(found.values())
    if len(unnamed) == len(lacking) == 1 and header_key(unnamed[0]) in JUST_NAME:
        found[unnamed[0]] = lacking.pop()
    dates = [name for name, attribute in found.items() if attribute is Attribute.BIRTH_DATE]
    if any(re.search(_OF_BIRTH, header_key(name)) for name in dates):
        found |= {name: Attribute.OTHER for name in dates if not re.search(_OF_BIRTH, header_key(name))}
    return found


def _attribute(key: str, kind: Kind) -> Attribute:
    fitting = (attribute for attribute, term in _STEMS if kind in term.kinds and re.search(term.stem, key))
    return next(fitting, Attribute.OTHER)
