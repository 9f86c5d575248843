"""The words that encoding 2 knows besides encoding 1's, as they are spelt after cleaning.

They are English, German, French, Spanish, Portuguese, Italian, Dutch, Scandinavian, Polish and Russian.
"""


def _listed(text: str) -> tuple[str, ...]:
    """Entries are parted by white space, and the words of one entry by hyphens."""
    return tuple(entry.replace("-", " ") for entry in text.split())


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
