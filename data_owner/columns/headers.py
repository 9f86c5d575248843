"""What a header or a field's name says that its column holds."""

import re
from dataclasses import dataclass
from enum import Enum, auto

from data_owner.columns.vocabulary import words
from protocol.schema import Kind, Schema
from protocol.text import header_key

# What a header says that its column holds, in the languages that health records most often come in.

_WORD_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})|(?<=[A-Za-z])(?=[0-9])")


@dataclass(frozen=True)
class Topic:
    """A topic has a kind, or a reason for being left out.

    Any run of a header's words may spell one of `anywhere`; only the whole header may spell one of `alone`.
    """

    anywhere: str
    alone: str = ""
    kind: Kind | None = None
    weight: float = 1
    why_not: str = ""

    @property
    def keys(self) -> list[str]:
        """Every header key that stands for this topic."""
        return [*self.anywhere.split(), *self.alone.split()]


ROW_ID = Topic(
    "id uid uuid guid key mrn rownum rownumber recordno recordnumber patientno patientnumber hospitalno "
    "hospitalnumber caseno casenumber patientid patid personid recid recordid rowid subjid usubjid pid patnr "
    "patientennummer fallnummer lfdnr identifier identifiant identificador patientnum patientnr patno personno "
    "personnumber clientno clientnumber memberno membernumber urn urno chartno chartnumber",
    "no nr num number nummer numero row index ref reference record unnamed0",
    why_not="your own IDs, which the partner does not hold",
)

_ISSUED_FOR = "health healthcard healthinsurance insurance national nationalhealth citizen resident personal tax"
SHARED_ID = Topic(
    "ssn socialsecurity socsec nhs nhsno nhsnumber chinumber chino medicare medicaid healthcard hcn phn ihi nhi "
    "nationalinsurance nino passport bsn cpr personnummer fodselsnummer pesel dni nif cpf codicefiscale nir ahv "
    "versichertennummer kvnr snils "
    + " ".join(
        use + number for use in _ISSUED_FOR.split() for number in ("no", "nr", "num", "number", "id", "identifier")
    ),
    "chi",
    kind=Kind.CODE,
    weight=2,  # it nearly identifies a person, where a name or a birth date only narrows the search
)
BIRTH_DATE = Topic(
    "dob birthdate birthday dateofbirth born bday bdate birthdt brthdtc geburtsdatum geburtstag gebdatum gebdat "
    "geboren naissance datenaissance ddn nacimiento fechanacimiento fechanac nascimento nascita geboortedatum "
    "fodelsedatum fodselsdato dataurodzenia datarozhdeniya imerominiagennisis chushengriqi shengri",
    "birth",
    kind=Kind.DATE,
)
EVENT_DATE = Topic(
    "date datum fecha dt time timestamp admission admitted discharge discharged death died dod visit created "
    "updated modified diagnosed",
    why_not="it is about an event, which the partner is unlikely to hold",
)
HOUSEHOLD_NUMBER = Topic(
    "household hh hhid familyid familyno familynumber dwelling uprn addressid haushalt menage hogar",
    why_not="a whole household shares it",
)

# The first that fits wins, so the narrower topics come first.
TOPICS = (
    SHARED_ID,
    HOUSEHOLD_NUMBER,
    ROW_ID,
    Topic(
        "doctor physician gp consultant clinician surgeon provider practice hospital clinic ward facility department "
        "nextofkin kin emergency guardian spouse "
        "employer insurer user username file arzt klinik medecin",
        why_not="it is about someone or something other than the person",
    ),
    Topic(
        "diagnosis diagnose diagnostic icd tumour tumor morphology histology stage grade procedure treatment drug "
        "medication result test status outcome note notes comment comments remark remarks bemerkung description "
        "score amount cost price salary income weight height bmi age alter edad eta leeftijd",
        why_not="it changes, or each organisation records it in its own way",
    ),
    Topic(
        "salutation honorific prefix suffix anrede country nationality language ethnicity ethnic origin race "
        "religion marital",
        "title titel state county region province land bundesland pays pais",
        why_not="too many people share each value",
    ),
    Topic(
        "birthplace placeofbirth birthcity birthtown cityofbirth geburtsort lieudenaissance lieunaissance "
        "lugardenacimiento luogodinascita geboorteplaats",
        kind=Kind.TEXT,
    ),
    Topic(
        "birthyear yearofbirth yob dobyear dobyy dobyyyy byear geburtsjahr anneedenaissance anneenaissance "
        "anodenacimiento annodinascita geboortejaar",
        kind=Kind.CODE,
    ),
    Topic(
        "birthmonth monthofbirth dobmonth dobmon dobmm bmonth geburtsmonat dayofbirth dobday dobdd", kind=Kind.CATEGORY
    ),
    BIRTH_DATE,
    EVENT_DATE,
    Topic("middle middlename initial initials mname", "mi", kind=Kind.NAME),
    Topic("sex gender geschlecht sexe sexo sesso geslacht kjonn plec xingbie", "kon pol fylo", kind=Kind.CATEGORY),
    Topic(
        "postcode postalcode postal zip zipcode plz postleitzahl codepostal codigopostal postnummer postnr "
        "kodpocztowy indeks phone telephone tel mobile telefon telefonnummer telefono telefone telefoon",
        "cp cap cep pcode",
        kind=Kind.CODE,
    ),
    # A code's share of the filter is meant for a long one, and many people have each house number.
    Topic("housenumber houseno streetnumber streetno hausnummer hausnr huisnummer", kind=Kind.CODE, weight=0.5),
    Topic(
        "address addr street strasse adresse anschrift rue direccion calle domicilio endereco morada indirizzo "
        "adres straat ulica suburb city town locality wohnort ville commune ciudad localidad municipio cidade citta "
        "comune woonplaats plaats gorod dizhi email",
        "ort stadt via",
        kind=Kind.TEXT,
    ),
    Topic(
        "name names surname forename forenames firstname lastname givenname familyname fullname maidenname fname "
        "lname sname vorname nachname familienname geburtsname nom prenom prenoms nombre apellido apellidos nome "
        "cognome sobrenome apelido naam voornaam achternaam fornamn efternamn fornavn efternavn etternavn imie "
        "nazwisko imya familiya otchestvo fio onoma eponymo xingming",
        "first last given family xing ming",
        kind=Kind.NAME,
    ),
)


def topic_of(header: str) -> Topic | None:
    """What this header says that its column holds, if it is a familiar one."""
    parts = header_words(header)
    runs = {"".join(parts[start:end]) for end in range(len(parts) + 1) for start in range(end)}
    for topic in TOPICS:
        if runs.intersection(topic.anywhere.split()) or "".join(parts) in topic.alone.split():
            return topic
    return None


def header_words(header: str) -> list[str]:
    """BirthDate, birth_date and Birth Date have the same words."""
    return words(_WORD_BREAK.sub(" ", header))


# What a field says about a person, as far as its kind and its name show. Cleaning and hashing both depend on it.


class Attribute(Enum):
    """A field whose name is not one of the familiar ones is `OTHER` or, for a name, a `FULL_NAME` of any words."""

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

_OF_BIRTH = "birth|born|dob|geb|nais|nac|nasc"
_SHORT = (Kind.CODE, Kind.CATEGORY, Kind.NUMBER)
# The kinds that a rule is for, and a pattern that is searched for in the header key of the field's name. The first
# rule that fits wins: `prenom` is a given name before it is a `nom`.
_RULES = (
    (
        Attribute.MIDDLE_NAME,
        (Kind.NAME, Kind.CATEGORY),
        r"middle|initial|^mi$|^mname|second(given|fore)?name|otchestvo",
    ),
    (
        Attribute.GIVEN_NAME,
        (Kind.NAME,),
        r"given|first|forename|christian|^fname|vorname|prenom|^nombres?$|^nome$|voornaam|fornamn|fornavn|imie|^imya"
        r"|^ming$|^onoma",
    ),
    (
        Attribute.SURNAME,
        (Kind.NAME,),
        r"surname|last|famil|maiden|^[ls]name|nachname|geburtsname|^nom(de|$)|apell?ido|cognome|sobrenome|achternaam"
        r"|efterna|etternavn|nazwisko|^xing$|eponymo",
    ),
    (Attribute.SEX, _SHORT, r"sex|gender|geschlecht|sesso|geslacht|kjonn|^plec|xingbie|^(kon|pol|fylo)$"),
    (Attribute.BIRTH_YEAR, _SHORT, r"year|^yob$|yy$|jahr|annee|^ann?o|jaar"),
    (Attribute.BIRTH_MONTH, _SHORT, r"month|^mob$|dobmon|dobmm|monat|^mois|^mese?(de|di|$)|maand"),
    (Attribute.BIRTH_DAY, _SHORT, r"day|dobdd|geburtstag|^jour|^dia(de|$)|giorno"),
    (Attribute.POSTCODE, (Kind.CODE, Kind.TEXT), r"post|zip|plz|pocztowy|indeks|^(cp|cap|cep|pcode)$"),
    (Attribute.PHONE, (Kind.CODE,), r"phone|tele?f|^tel|mobile"),
    (Attribute.OTHER, (Kind.TEXT,), r"birth|geburt|naissance|nacimiento|nascita|geboorte|mail|name$|title"),
    (Attribute.ADDRESS, (Kind.TEXT,), r""),
    (Attribute.ADDRESS, (Kind.CODE,), r"house|street|haus|huis"),
    (Attribute.BIRTH_DATE, (Kind.DATE,), r""),
    (Attribute.FULL_NAME, (Kind.NAME,), r""),
)


def attributes_of(schema: Schema) -> dict[str, Attribute]:
    """Each field's attribute.

    Beside a given name alone, a field called `name` is the surname, as in German. A date is the birth date, unless it
    stands beside one that is called so.
    """
    found = {name: _attribute(header_key(name), spec.kind) for name, spec in schema.fields.items()}
    unnamed = [name for name, attribute in found.items() if attribute is Attribute.FULL_NAME]
    lacking = {Attribute.GIVEN_NAME, Attribute.SURNAME}.difference(found.values())
    if len(unnamed) == len(lacking) == 1 and header_key(unnamed[0]) in ("name", "naam", "navn", "namn"):
        found[unnamed[0]] = lacking.pop()
    dates = [name for name, attribute in found.items() if attribute is Attribute.BIRTH_DATE]
    if any(re.search(_OF_BIRTH, header_key(name)) for name in dates):
        found |= {name: Attribute.OTHER for name in dates if not re.search(_OF_BIRTH, header_key(name))}
    return found


def _attribute(key: str, kind: Kind) -> Attribute:
    fitting = (attribute for attribute, kinds, pattern in _RULES if kind in kinds and re.search(pattern, key))
    return next(fitting, Attribute.OTHER)
