"""docs/spec/match-keys.md, followed a person and a slot at a time. Only AES is from a library."""

import hashlib
import hmac
import math
from collections import Counter, defaultdict
from functools import cache
from itertools import combinations, count, pairwise

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from tests.data_owner.encoding.version1.reference import little, tokens

BLANK = bytes(32)


@cache
def keyed(secret, label):
    key = hmac.digest(secret, f"pivotlink/match-keys/2/{label}".encode() + b"\x01", "sha256")
    encrypt = Cipher(algorithms.AES(key), modes.ECB()).encryptor().update
    return lambda first, second: encrypt(first.to_bytes(8, "little") + second.to_bytes(8, "little"))


def words(function, seed, blocks):
    stream = b"".join(function(seed, block) for block in range(blocks))
    return [little(stream[at : at + 4]) for at in range(0, len(stream), 4)]


# 2. Signatures


def signature(record, schema, attributes, layout, master):
    """32 bytes for each field, in the layout's order."""
    names = [
        name for name, attribute in attributes.items() if name in record and attribute in ("GIVEN_NAME", "SURNAME")
    ]
    initials = "".join(sorted((record[name] or "-")[0] for name in sorted(names, key=list(schema.fields).index)[:2]))
    fields = zip(sorted(schema.fields.items()), layout.fields, strict=True)
    return [
        _of_value(record[name], initials, name, spec, attributes[name], field, master) for (name, spec), field in fields
    ]


def _of_value(value, initials, name, spec, attribute, field, master):
    value = (value or "")[:256]
    if spec.kind == "name":
        value = " ".join(sorted(value.split(" "))) if attribute == "FULL_NAME" else value.replace(" ", "")
    if not value:
        return BLANK
    function, ranks = keyed(master, "names" if spec.kind == "name" else f"field/{name}"), []
    own = tokens(value, spec, attribute) if field.minhash_entropy else [hashlib.sha256(value.encode()).digest()[:6]]
    if field.is_date and field.personal and not field.required and value[4:] == "0101" and initials:
        own, value = [*own, *(f"{label}{value[2:4]}{initials}".encode() for label in "ij")], value + initials
    for token in own:
        lanes = words(function, int.from_bytes(token), 7)
        order = sorted(range(28), key=lanes.__getitem__)
        ranks.append([(order.index(lane), lanes[lane] % 2**24) for lane in range(28)])
    minhashes = bytes(min(lane)[1] % 256 for lane in zip(*ranks, strict=True))

    def tabulated(text):
        entries = (function(2**63 + at, byte // 4)[4 * (byte % 4) :][:4] for at, byte in enumerate(text.encode()))
        return sum(map(little, entries)) % 2**32

    if field.is_date and value[6:8] != "00":
        minhashes = minhashes[:26] + tabulated(value[4:8]).to_bytes(4, "little")[:2]
    return minhashes + (tabulated(value) | 2**24).to_bytes(4, "little")


# 3. The ladder


def entropy_of(layout, pieces):
    total = 0
    for place, lanes in pieces.items():
        field = layout.fields[place]
        untold = field.entropy if lanes else 0
        for _ in lanes:
            untold = untold * max(field.entropy - field.minhash_entropy, 0) // field.entropy
        total += field.entropy - untold
    return total


def _draws(number):
    for block in count():
        digest = hashlib.sha256(b"pivotlink/match-keys/2/recipe" + number.to_bytes(2) + block.to_bytes(2)).digest()
        yield from (int.from_bytes(digest[at : at + 2]) for at in range(0, 32, 2))


def _attempt(layout, aim, draws, uses):
    order = [place for _, place in sorted((next(draws), place) for place in range(len(layout.fields)))]
    names = layout.swappable if next(draws) % 100 < 10 and layout.swappable else ()
    pieces = {}
    for place in order * 5:
        while pieces.get(place) != () and entropy_of(layout, pieces) < aim:
            lanes = pieces.get(place, ())
            if not layout.fields[place].minhash_entropy or len(lanes) == 4 or (not lanes and next(draws) % 100 < 15):
                lanes = ()
            else:
                free = sorted(set(range(28)) - set(lanes))
                choices = [free[next(draws) % len(free)] for _ in range(4)]
                lanes = tuple(sorted([*lanes, min(choices, key=lambda lane: uses[place, lane])]))
            pieces |= dict.fromkeys(names if place in names else [place], lanes)
            if next(draws) % 100 >= 65:
                break
    return dict(sorted(pieces.items())), any(name in pieces for name in names)


@cache
def ladder(layout):
    """Each recipe's pieces, and whether it is mirrored."""
    recipes, uses = [], Counter()
    telling = [place for place, field in enumerate(layout.fields) if field.entropy >= 30]
    for places in (places for size in (1, 2, 3) for places in combinations(telling, size)):
        entropies = [layout.fields[place].entropy for place in places]
        if sum(entropies) >= 70 and sum(entropies) - min(entropies) < 280:
            has_names = layout.swappable and set(layout.swappable) <= set(places)
            recipes += [(dict.fromkeys(places, ()), mirrored) for mirrored in ([False, True] if has_names else [False])]
    del recipes[32:]
    seen = set(map(repr, recipes))
    for number in range(len(recipes), 1024):
        aim, draws = 70 + 210 * (40503 * number % 2**16) ** 2 // 2**32, _draws(number)
        for _ in range(4):
            if repr(recipe := _attempt(layout, aim, draws, uses)) not in seen:
                break
        recipes.append(recipe)
        seen.add(repr(recipe))
        uses.update((place, lane) for place, lanes in recipe[0].items() for lane in lanes)
    return recipes


def piece_of(signed, lanes):
    return little(bytes(signed[lane] for lane in lanes) if lanes else signed[28:])


def value_of(row, layout, number, master):
    pieces, mirrored = ladder(layout)[number]
    own = {place: piece_of(row[place], lanes) for place, lanes in pieces.items()}
    if mirrored:
        own |= zip(layout.swappable, sorted(own[name] for name in layout.swappable), strict=True)
    return sum(piece * _factor(master, place) for place, piece in own.items()) % 2**64


@cache
def _factor(master, place):
    return little(keyed(master, "factors")(place, 0)[:8]) | 1


def is_complete(row, layout, number):
    return all(row[place] != BLANK for place in ladder(layout)[number][0])


# 4. Holders


def with_exchanged_names(names, rows, people):
    held = {(person, name, row[name][28:]) for person, row in zip(people, rows, strict=True) for name in names}
    counts, both = Counter(own[1:] for own in held), []
    for person, row in zip(people, rows, strict=True):
        both.append((row, person))
        as_is = [counts[name, row[name][28:]] for name in names]
        crosswise = [counts[sum(names) - name, row[name][28:]] + 1 for name in names]
        is_likelier = all(map(int.__ge__, crosswise, as_is)) and math.prod(crosswise) >= 8 * math.prod(as_is)
        if is_likelier and all(row[name] != BLANK for name in names):
            both.append(([row[sum(names) - place] if place in names else own for place, own in enumerate(row)], person))
    return map(list, zip(*both, strict=True))


def default_days(layout, first_rows):
    dates = (place for place, field in enumerate(layout.fields) if field.is_date)
    found = set()
    for place in dates:
        days = Counter(row[place][26:28] for row in first_rows if row[place][26:28] != bytes(2))
        tenth = [*sorted(days.values(), reverse=True), *[0] * 10][9]
        found |= {(place, day) for day, people in days.items() if people >= max(10, 3 * tenth)}
    return found


def _entropies(layout, rows, defaults):
    distinct = {tuple(signed[28:] for signed in row) for row in rows}
    counts = Counter((place, whole) for row in distinct for place, whole in enumerate(row))

    def of(place, signed):
        others = counts[place, signed[28:]] - 1
        most = 60 if (place, signed[26:28]) in defaults else 255
        rare = 10 * math.log2(max(len(distinct), 1024) / others) if others else 255
        return int(min(layout.fields[place].entropy, rare, most))

    return [[of(*field) for field in enumerate(row)] for row in rows]


def _equal_minhashes(one, other):
    return None if BLANK in (one, other) else sum(a == b for a, b in zip(one[:28], other[:28], strict=True))


def _is_alike(field, equal):
    return 100 * equal >= 28 * (field.alike // 3 if field.is_date else field.alike - 9)


def evidence(layout, one, other, entropies):
    equal = list(map(_equal_minhashes, one, other))
    if names := layout.swappable:
        swapped = [other[sum(names) - place] if place in names else other[place] for place in range(len(other))]
        crossed = list(map(_equal_minhashes, one, swapped))
        are_alike = all(crossed[name] is None or _is_alike(layout.fields[name], crossed[name]) for name in names)
        if are_alike and sum(filter(None, crossed)) > sum(filter(None, equal)):
            equal, other = crossed, swapped
    compared = [(place, field) for place, field in enumerate(layout.fields) if equal[place] is not None]
    alike = [field for place, field in compared if _is_alike(field, equal[place])]
    different = [field for place, field in compared if not _is_alike(field, equal[place])]
    is_identified = any(field.identifying and one[place][28:] == other[place][28:] for place, field in compared)
    wrong = sum(field.personal for field in different)
    if any(field.required or field.identifying for field in different) or wrong > is_identified:
        return 0
    has_personal = any(field.personal for field in layout.fields)
    if has_personal and not any(field.personal for field in alike) and (wrong or not is_identified):
        return 0
    in_favour = against = 0
    for place, field in compared:
        nothing = 3 if field.is_date else 8
        in_favour += entropies[place] * (min(max(equal[place], nothing), 20) - nothing) // (20 - nothing)
        against += 60 * (nothing - min(max(equal[place], 2), nothing)) // (nothing - 2)
    return in_favour - min(against, 80)


def holders_of(layout, rows, people, defaults, master):
    """For each person, the first person of its holder."""
    total, recipes = people[-1] + 1, ladder(layout)
    numbers = sorted(range(1024), key=lambda n: entropy_of(layout, recipes[n][0]) < 10 * total.bit_length() + 20)
    late = [number for number in numbers if not any(recipes[number][0].values())][12:]
    pairs = set()
    for number in sorted(numbers, key=late.__contains__)[:32]:
        runs = defaultdict(list)
        for at, row in enumerate(rows):
            if is_complete(row, layout, number):
                runs[value_of(row, layout, number, master) >> 28].append(at)
        pairs |= {pair for run in runs.values() for pair in pairwise(run)}
    entropies = _entropies(layout, rows, defaults)
    tenths = {(a, b): evidence(layout, rows[a], rows[b], list(map(min, entropies[a], entropies[b]))) for a, b in pairs}
    for margin in (7, 6, 5, 4, 3):
        firsts = list(range(total))
        for (a, b), own in tenths.items():
            if own / 10 - math.log2(total) >= margin:
                low, high = sorted((firsts[people[a]], firsts[people[b]]))
                firsts = [low if first == high else first for first in firsts]
        if (total - len(set(firsts))) * 2 ** (margin - 1) < 2 * total:
            break
    return firsts


# 5. The gate


def slots_for(layout, people):
    fit = 8000 // (16 + 16 * (6 + 4 * len(layout.fields)))
    return 16 * max(min(6 + 2 * max(20 - people.bit_length(), 0), 18, fit), 6)


def recipes_for(layout, people, partners):
    def is_weak(number):
        pieces = ladder(layout)[number][0]
        return 2 ** (entropy_of(layout, pieces) + (30 if any(pieces.values()) else 60)) < (people * partners) ** 10

    return sorted(range(1024), key=is_weak)[: 3 * slots_for(layout, people)]


def is_personal(layout, number):
    pieces = ladder(layout)[number][0]
    personal = [place for place, field in enumerate(layout.fields) if field.personal or field.identifying]
    said = entropy_of(layout, {place: lanes for place, lanes in pieces.items() if place in personal})
    has_middle_name = any(layout.fields[place].entropy == 37 for place in pieces)
    return has_middle_name or said >= min(49, sum(layout.fields[place].entropy for place in personal))


def household_share(layout, rows, holders):
    fields = enumerate(layout.fields)
    places = [
        at for at, f in fields if f.entropy >= 60 and not (f.personal or f.identifying or f.minhash_entropy >= 70)
    ]
    homes = defaultdict(set)
    for row, holder in zip(rows, holders, strict=True):
        if BLANK not in (home := tuple(row[place] for place in places)):
            homes[home].add(holder)
    if not places:
        return 1
    return len(set().union(*(members for members in homes.values() if len(members) > 1))) / len(set(holders))


def gate_of(layout, number, place, rows, holders, seat, slots):
    """The narrow gate, the wide one, whether each row is needy, and whether it is this owner's turn."""
    position, partners, is_standing = seat
    scale = min(math.sqrt(len(set(holders)) / 2000), 1) * ((0.75 if partners > 1 else 1) * (0.55 if is_standing else 1))
    scale, pieces = scale * 48 / (48 + place), ladder(layout)[number][0]
    has_whole = any(len(lanes) not in (1, 2) and layout.fields[at].entropy >= 60 for at, lanes in pieces.items())
    narrow, turn = 0.06 if has_whole else 0.17, number % (partners + (1 if is_personal(layout, number) else 2))
    counted = [at for at, field in enumerate(layout.fields) if field.entropy >= 60 and not field.identifying]
    has_households = partners * household_share(layout, rows, holders) >= 0.05
    if not has_households and partners < 3:
        narrow *= 72 / slots
    if not is_personal(layout, number) and (turn <= partners or has_households):
        narrow, counted = 0, [at for at, field in enumerate(layout.fields) if field.personal]
    return narrow * scale, 0.2 * scale, [any(row[at] == BLANK for at in counted) for row in rows], turn == position


def strangers_of(layout, number, rows, holders, partners):
    """For each row, the strangers who are expected to have its value: for a tag, and for a decoy."""
    total = len(set(holders))
    start = float(partners * total)
    for _ in ladder(layout)[number][0]:
        start /= total
    expected = [[start] * 2 for _ in rows]
    for place, lanes in ladder(layout)[number][0].items():
        held = {(holder, row[place]) for holder, row in zip(holders, rows, strict=True) if row[place] != BLANK}
        counts = Counter(piece_of(signed, lanes) for _, signed in held)
        of_counts = Counter(counts.values())
        unseen = min(
            (2 * of_counts[2] + 1) / (of_counts[1] + 1), 0.3, total / 2 ** (entropy_of(layout, {place: lanes}) // 10)
        )
        for own, row in zip(expected, rows, strict=True):
            for kind in (0, 1):
                others = max(counts[piece_of(row[place], lanes)] - 1 - kind, unseen)
                own[kind] *= math.inf if row[place] == BLANK else others
    return expected


# 6. Slots


def inputs_of(row, seed, ref_key):
    inputs = []
    for place, signed in enumerate(row):
        own = bytearray(keyed(ref_key, "blank")(seed, 2 * place) + keyed(ref_key, "blank")(seed, 2 * place + 1))
        own[31] = 127
        field = own if signed == BLANK else bytearray(signed[:31] + b"\0")
        inputs.append([byte % 128 for byte in field])
    return inputs


@cache
def _bytes_of(number, master):
    order = words(keyed(master, "lanes"), number, 7)
    return [*sorted(range(28), key=order.__getitem__)[:11], 28, 29, 30]


def slot_of(layout, number, secret, inputs, master):
    """The tag, and for each field its sixteen atoms."""
    atoms = []
    for place, field in enumerate(inputs):
        if ladder(layout)[number][1] and place in layout.swappable:
            field = list(map(min, *(inputs[name] for name in layout.swappable)))
        factors, terms = (keyed(master, "atoms")(secret, at) for at in (place, len(inputs) + place))
        chosen = [field[byte] for byte in _bytes_of(number, master)]
        chosen += [x | 1 if field[31] else 0 for x in chosen[:2]]
        atoms.append([(a * x + b) % 256 // 64 for a, x, b in zip(factors, chosen, terms, strict=True)])
    return secret % 2**48, atoms


def packed(slots):
    records, slots = b"", sorted(slots)
    for start in range(0, len(slots), 16):
        own = slots[start : start + 16]
        records += b"".join(tag.to_bytes(6, "little") for tag, _ in own)
        fields = (atoms for _, fields in own for atoms in fields)
        records += b"".join(sum(a << 2 * at for at, a in enumerate(atoms)).to_bytes(4, "little") for atoms in fields)
    return records


def unpacked(records, fields):
    """{tag: each field's atoms}"""
    slots, length = {}, 16 * (6 + 4 * fields)
    for record in (records[start : start + length] for start in range(0, len(records), length)):
        for slot in range(16):
            own = (little(record[96 + 4 * (fields * slot + field) :][:4]) for field in range(fields))
            slots[little(record[6 * slot :][:6])] = [[word >> 2 * at & 3 for at in range(16)] for word in own]
    return slots


# 7. Patterns


def pattern_of(shared):
    """`shared` has the two people's atoms in each slot that they share."""
    k, digits = len(shared), ""
    for field in range(len(shared[0][0])):
        same = [[a == b for a, b in zip(one[field], other[field], strict=True)] for one, other in shared]
        minhashes, t = sum(sum(own[:11]) for own in same), min(k, 4)
        tenths = (10 * (4 * minhashes - 11 * k) * t + 12 * k) // ((33 * t + 6) * k)
        if not all(all(own[14:]) for own in same):
            digits += "0"
        else:
            digits += "9" if 4 * sum(all(own[:14]) for own in same) >= k else str(1 + min(max(tenths, 0), 7))
    return digits + str(min((k - 1).bit_length(), 8))


def upload(signed, layout, master, ref_key, seat, sent=None):
    """From each ref's signatures to the records of those that are `sent`, and the count of each pattern of decoys."""
    refs, rows, people, partners = sorted(signed), [], [], seat[1]
    for person, ref in enumerate(refs):
        fullest = [next((own for own in field if own != BLANK), BLANK) for field in zip(*signed[ref], strict=True)]
        rows += [
            [own if own != BLANK else other for own, other in zip(row, fullest, strict=True)] for row in signed[ref]
        ]
        people += [person] * len(signed[ref])
    if layout.swappable:
        rows, people = with_exchanged_names(layout.swappable, rows, people)
    defaults = default_days(layout, [rows[people.index(person)] for person in range(len(refs))])
    firsts = holders_of(layout, rows, people, defaults, master)
    order = sorted(range(len(rows)), key=lambda at: firsts[people[at]])
    rows, people = [rows[at] for at in order], [people[at] for at in order]
    holders, seeds = [firsts[person] for person in people], [little(refs[person][:8]) for person in people]
    is_sent = [sent is None or refs[person] in sent for person in people]
    is_default = [[(place, own[26:28]) in defaults for place, own in enumerate(row)] for row in rows]
    grouped = [at for at, marks in enumerate(is_default) if any(marks)]
    is_vague = [
        2 * sum(marks) < len(rows) and not field.required
        for field, *marks in zip(layout.fields, *is_default, strict=True)
    ]
    inputs = [
        inputs_of([BLANK if marks[at] and is_vague[at] else own for at, own in enumerate(row)], seed, ref_key)
        for row, marks, seed in zip(rows, is_default, seeds, strict=True)
    ]
    most, numbers = slots_for(layout, len(refs)), recipes_for(layout, len(refs), partners)
    draw = little(keyed(ref_key, "draw")(0, 0)[:8]) | 1

    def slot(at, number, *, is_real=True):
        value = value_of(rows[at], layout, number, master)
        block = (
            keyed(master, "tag")(value, number)
            if is_real
            else keyed(ref_key, "dummy")((value + seeds[at]) % 2**64, number)
        )
        return slot_of(layout, number, little(block[:8]), inputs[at], master)

    tags, decoys = defaultdict(list), defaultdict(list)
    for place, number in enumerate(numbers):
        if partners >= 3 and not is_personal(layout, number):
            continue
        narrow, wide, is_needy, is_turn = gate_of(layout, number, place, rows, holders, seat, most)
        expected = strangers_of(layout, number, rows, holders, partners)
        if grouped:
            among = strangers_of(layout, number, *([own[at] for at in grouped] for own in (rows, holders)), partners)
            for at, theirs in zip(grouped, among, strict=True):
                expected[at] = [max(own, 4 * other) for own, other in zip(expected[at], theirs, strict=True)]
        has_room, runs, chosen = [len(tags[person]) < most for person in people], defaultdict(list), []
        values = [value_of(row, layout, number, master) for row in rows]
        for at, row in enumerate(rows):
            if is_complete(row, layout, number):
                runs[values[at] >> 28].append(at)
        for run in runs.values():
            ends, count_of_holders = (run[0], run[-1]), len({holders[at] for at in run})
            at = run[(values[run[0]] * draw % 2**64 >> 32) % len(run)]
            is_free = all(is_sent[other] for other in run) or not is_sent[at]
            if count_of_holders == 1 and is_free and expected[at][0] < (wide if is_needy[at] or is_turn else narrow):
                chosen.append(at)
            gate = wide if is_needy[run[0]] + is_needy[run[-1]] + is_turn >= 2 else narrow
            if count_of_holders == 2 and all(has_room[at] and expected[at][1] < gate for at in ends):
                decoys[holders[ends[0]], holders[ends[1]]].append([slot(at, number)[1] for at in ends])
        for at in sorted(chosen):
            if len(tags[people[at]]) < most:
                tags[people[at]].append((at, number))

    records = {}
    for person, ref in enumerate(refs):
        first, own = people.index(person), tags[person]
        if is_sent[first]:
            free = [number for number in numbers if (first, number) not in own][: most - len(own)]
            records[ref] = packed([*(slot(*tag) for tag in own), *(slot(first, n, is_real=False) for n in free)])
    return records, Counter(map(pattern_of, decoys.values()))
