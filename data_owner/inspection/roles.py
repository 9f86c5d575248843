"""What a header says that its column holds, in the languages that health records most often come in."""

import re
from dataclasses import dataclass

from data_owner.cleaning.words import words
from protocol.schema import Kind

_WORD_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})|(?<=[A-Za-z])(?=[0-9])")


@dataclass(frozen=True)
class Role:
    """A role has a kind, or a reason for being left out.

    Any run of a header's words may spell one of `anywhere`; only the whole header may spell one of `alone`.
    """

    anywhere: str
    alone: str = ""
    kind: Kind | None = None
    weight: float = 1
    why_not: str = ""

    @property
    def keys(self) -> list[str]:
        return [*self.anywhere.split(), *self.alone.split()]


ROW_ID = Role(
    "id uid uuid guid key mrn rownum rownumber recordno recordnumber patientno patientnumber hospitalno "
    "hospitalnumber caseno casenumber patientid patid personid recid recordid rowid subjid usubjid pid patnr "
    "patientennummer fallnummer lfdnr identifier identifiant identificador",
    "no nr num number nummer numero row index ref reference record unnamed0",
    why_not="your own IDs, which the partner does not hold",
)

# The first that fits wins, so the narrower roles come first.
ROLES = (
    Role(
        "ssn socialsecurity socsec nhs nhsno nhsnumber chinumber medicare nationalid nationalinsurance nino passport "
        "bsn cpr personnummer fodselsnummer pesel dni nif cpf codicefiscale nir ahv versichertennummer kvnr snils",
        kind=Kind.CODE,
    ),
    ROW_ID,
    Role(
        "doctor physician gp consultant clinician surgeon provider practice hospital clinic ward facility department "
        "nextofkin kin emergency guardian spouse employer insurer user username file arzt klinik medecin",
        why_not="it is about someone or something other than the person",
    ),
    Role(
        "diagnosis diagnose diagnostic icd tumour tumor morphology histology stage grade procedure treatment drug "
        "medication result test status outcome note notes comment comments remark remarks bemerkung description "
        "score amount cost price salary income weight height bmi age alter edad eta leeftijd",
        why_not="it changes, or each organisation records it in its own way",
    ),
    Role(
        "salutation honorific prefix suffix anrede country nationality language ethnicity race religion marital",
        "title titel state county region province land bundesland pays pais",
        why_not="too many people share each value",
    ),
    Role(
        "birthplace placeofbirth birthcity birthtown cityofbirth geburtsort lieudenaissance lieunaissance "
        "lugardenacimiento luogodinascita geboorteplaats",
        kind=Kind.TEXT,
    ),
    Role(
        "birthyear yearofbirth yob dobyear dobyy dobyyyy byear geburtsjahr anneedenaissance anneenaissance "
        "anodenacimiento annodinascita geboortejaar",
        kind=Kind.CODE,
    ),
    Role(
        "birthmonth monthofbirth dobmonth dobmon dobmm bmonth geburtsmonat dayofbirth dobday dobdd", kind=Kind.CATEGORY
    ),
    Role(
        "dob birthdate birthday dateofbirth born bday bdate birthdt brthdtc geburtsdatum geburtstag gebdatum gebdat "
        "geboren naissance datenaissance ddn nacimiento fechanacimiento fechanac nascimento nascita geboortedatum "
        "fodelsedatum fodselsdato dataurodzenia datarozhdeniya imerominiagennisis chushengriqi shengri",
        "birth",
        kind=Kind.DATE,
    ),
    Role(
        "date datum fecha dt time timestamp admission admitted discharge discharged death died dod visit created "
        "updated modified",
        why_not="the date of an event, which the partner is unlikely to hold",
    ),
    Role("middle middlename initial initials mname", "mi", kind=Kind.NAME, weight=0.3),
    Role("sex gender geschlecht sexe sexo sesso geslacht kjonn plec xingbie", "kon pol fylo", kind=Kind.CATEGORY),
    Role(
        "postcode postalcode postal zip zipcode plz postleitzahl codepostal codigopostal postnummer postnr "
        "kodpocztowy indeks phone telephone tel mobile telefon telefonnummer telefono telefone telefoon",
        "cp cap cep pcode",
        kind=Kind.CODE,
    ),
    Role("housenumber houseno streetnumber streetno hausnummer hausnr huisnummer", kind=Kind.CODE, weight=0.5),
    Role(
        "address addr street strasse adresse anschrift rue direccion calle domicilio endereco morada indirizzo "
        "adres straat ulica suburb city town locality wohnort ville commune ciudad localidad municipio cidade citta "
        "comune woonplaats plaats gorod dizhi email",
        "ort stadt via",
        kind=Kind.TEXT,
    ),
    Role(
        "name names surname forename forenames firstname lastname givenname familyname fullname maidenname fname "
        "lname sname vorname nachname familienname geburtsname nom prenom prenoms nombre apellido apellidos nome "
        "cognome sobrenome apelido naam voornaam achternaam fornamn efternamn fornavn efternavn etternavn imie "
        "nazwisko imya familiya otchestvo fio onoma eponymo xingming",
        "first last given family xing ming",
        kind=Kind.NAME,
    ),
)


def role_of(header: str) -> Role | None:
    parts = header_words(header)
    runs = {"".join(parts[start:end]) for end in range(len(parts) + 1) for start in range(end)}
    for role in ROLES:
        if runs.intersection(role.anywhere.split()) or "".join(parts) in role.alone.split():
            return role
    return None


def header_words(header: str) -> list[str]:
    """BirthDate, birth_date and Birth Date have the same words."""
    return words(_WORD_BREAK.sub(" ", header))
