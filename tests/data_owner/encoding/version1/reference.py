"""docs/spec/match-keys-1.md, followed a person and a slot at a time. Only AES is from a library."""

import hashlib
import hmac
import math
from collections import Counter, defaultdict
from functools import cache
from itertools import pairwise

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from tests.data_owner.encoding import v1_reference as v1

WHOLE = 28


@cache
def keyed(secret, label):
    key = hmac.digest(secret, f"pivotlink/match-keys/1/{label}".encode() + b"\x01", "sha256")
    return Cipher(algorithms.AES(key), modes.ECB()).encryptor().update


def little(data):
    return int.from_bytes(data, "little")


def entropy_of(layout, parts):
    total = 0
    for place, field in enumerate(layout.fields):
        untold = field.entropy
        for number in (number for own, number in parts if own == place):
            untold = 0 if number == WHOLE else untold * max(field.entropy - field.minhash_entropy, 0) // field.entropy
        total += field.entropy - untold
    return total


def draw(layout, slot, attempt, uses):
    stream = hashlib.shake_128(b"pivotlink/match-keys/1/recipe" + bytes([slot, attempt])).digest(8192)
    words = (int.from_bytes(stream[at : at + 2]) for at in range(0, 8192, 2))
    fields, target = layout.fields, 120 + 160 * slot**2 * (slot + 256) // (2 * 256**3)
    order = [place for _, place in sorted((next(words), place) for place in range(len(fields)))]
    if next(words) % 2:
        order = [place for wanted in (True, False) for place in order if fields[place].required == wanted]
    pair = layout.swappable if next(words) % 100 < 10 and layout.swappable else ()
    if pair:
        order.remove([place for place in order if place in pair][1])
    parts = set()
    for place in order * 4:
        for _ in range(2 if next(words) % 100 < {4: 40, 5: 50}.get(len(fields), 15 if len(fields) < 4 else 55) else 1):
            is_whole = next(words) % 100 < 5 or fields[place].minhash_entropy == 0
            number = min(sorted(next(words) % 28 for _ in range(4)), key=lambda number: uses[place, number])
            takers = pair if place in pair else [place]
            if is_whole:
                grown = {part for part in parts if part[0] not in takers} | {(taker, WHOLE) for taker in takers}
            else:
                grown = parts | {(taker, number) for taker in takers}
            fits = sum(3 if number == WHOLE else 1 for _, number in grown) <= 16
            if entropy_of(layout, parts) < target and (place, WHOLE) not in parts and fits:
                parts = grown
    return tuple(sorted(parts)), any(place in pair for place, _ in parts)


@cache
def recipes(layout):
    """Each slot's parts, and whether it is mirrored."""
    drawn, uses = [], Counter()
    for slot in range(256):
        for attempt in range(8):
            if (recipe := draw(layout, slot, attempt, uses)) not in drawn:
                break
        drawn.append(recipe)
        uses.update(recipe[0])
    return drawn


def weight_of(layout, slot):
    weight = 64
    for place in sorted({place for place, _ in recipes(layout)[slot][0]}):
        weight += weight * layout.fields[place].weight * min(layout.fields[place].entropy, 80) // 1600
    return min(weight, 2**20)


def likeness(layout, slots, place):
    """In a pair that shares these slots, 2 if a field is equal, 1 if it is only alike, and otherwise 0."""
    every = [set(parts) for parts, _ in recipes(layout)]
    shown = set().union(*(every[slot] for slot in slots))
    tried = shown.union(*(parts for parts in every if len(parts - shown) == 1))
    hits, tries, used = (
        sum(own == place and number != WHOLE for own, number in parts) for parts in (shown, tried, set().union(*every))
    )
    percent = 100 * hits / max(tries, min(12, used), 1)
    return 2 if (place, WHOLE) in shown or percent >= 90 else int(percent >= layout.fields[place].alike)


def group(layout, slots):
    fields = [(field, likeness(layout, slots, place)) for place, field in enumerate(layout.fields)]
    personal = [alike for field, alike in fields if field.personal]
    return (
        2 if all(personal) or any(field.identifying and alike == 2 for field, alike in fields) else int(any(personal))
    )


def score(layout, slots):
    required = [place for place, field in enumerate(layout.fields) if field.required]
    return sum(weight_of(layout, slot) for slot in slots) * all(likeness(layout, slots, place) for place in required)


def level(score):
    doublings = score.bit_length() - 1
    return 8 * doublings + 8 * score // 2**doublings - 8


def tokens(value, field, attribute):
    if field.kind == "date" and value[4:] == "0101":
        return [v1.literal(f"y{value[:4]}")]
    if field.kind == "date" and "00" in (value[4:6], value[6:]):
        with_month = [f"t{value[2]}{value[4:6]}", f"u{value[3]}{value[4:6]}"] if value[4:6] != "00" else []
        return list(map(v1.literal, [f"y{value[:4]}", *with_month]))
    if field.kind == "name" and attribute != "FULL_NAME":
        value = value.replace(" ", "")
    words = value.split() if field.kind == "name" else [value]
    return [token for word in words for token in v1.tokens_with_repeats(word, field, "default")]


def signature(record, schema, attributes, master):
    """For each field in the layout's order, its 28 MinHashes and its whole value as bytes, or None."""
    fields = []
    for name, field in sorted(schema.fields.items()):
        function = keyed(master, "names" if field.kind == "name" else f"field/{name}")
        ranks, whole = [], 0
        for token in tokens(record[name][:256], field, attributes[name]) if record[name] else ():
            stream = b"".join(function(token[::-1] + bytes(2) + block.to_bytes(8, "little")) for block in range(8))
            words = [little(stream[at : at + 4]) for at in range(0, 128, 4)]
            order = sorted(range(28), key=words.__getitem__)
            ranks.append([(order.index(lane), words[lane] % 2**24) for lane in range(28)])
            whole += words[28]
        minhashes = [bytes([min(lane)[1] % 256]) for lane in zip(*ranks, strict=True)]
        fields.append([*minhashes, (whole % 2**24).to_bytes(3, "little")] if ranks else None)
    return fields


def value_of(signed, layout, slot, master):
    """The slot's eight bytes, and whether the record has all its fields."""
    parts, mirrored = recipes(layout)[slot]

    def part(place, number):
        return signed[place][number] if signed[place] else bytes(3 if number == WHOLE else 1)

    block = b""
    for place, number in parts:
        if mirrored and place in layout.swappable:
            both = (part(name, number) for name in layout.swappable)
            block += bytes(map(min if place == layout.swappable[0] else max, *both))
        else:
            block += part(place, number)
    return keyed(master, f"slot/{slot}")(block.ljust(16, b"\0"))[:8], all(signed[place] for place, _ in parts)


def runs(rows, values):
    """The complete rows of one slot, in their order, by value."""
    found = defaultdict(list)
    for row in rows:
        if values[row][1]:
            found[little(values[row][0]) % 2**36].append(row)
    return found.values()


def evidence(one, other, layout):
    bits, has_personal = 0, not any(field.personal for field in layout.fields)
    for ours, theirs, field in zip(one, other, layout.fields, strict=True):
        if ours and theirs:
            equal = [a == b for a, b in zip(ours, theirs, strict=True)]
            share = sum(equal[:28]) / 28 if field.minhash_entropy else equal[WHOLE]
            if field.personal or field.required:
                has_personal = True
                if 100 * share < (field.alike / 2 if field.minhash_entropy >= 70 else field.alike):
                    return 0
            bits += max(2 * share - 1, -1 if field.personal else 0) * field.entropy / 10
    return bits * has_personal


def holders_of(signatures, rows, values, layout, count):
    """For each person, the first of its duplicates."""
    strong = sum(entropy_of(layout, parts) >= 10 * (math.log2(count) + 2) for parts, _ in recipes(layout))
    bits = {}
    for slot in [255 - turn * (max(strong, 64) // 32) for turn in range(32)]:
        for one, other in (pair for run in runs(rows, values[slot]) for pair in pairwise(run)):
            swapped = list(signatures[other])
            for place, source in zip(layout.swappable or (), reversed(layout.swappable or ()), strict=True):
                swapped[place] = signatures[other][source]
            bits[one, other] = max(evidence(signatures[one], each, layout) for each in (signatures[other], swapped))
    for margin in (7, 6, 5, 4, 3):
        holders = list(range(count))
        for one, other in (pair for pair in bits if bits[pair] - math.log2(count) >= margin):
            first, later = sorted([holders[one[0]], holders[other[0]]])
            holders = [first if holder == later else holder for holder in holders]
        if count - len(set(holders)) < count / 2 ** (margin - 2):
            break
    return holders


def upload(people, layout, master, ref_key):
    """`people` maps each ref to its variants' signatures. Returns each ref's vector, and the histogram's two parts."""
    refs = sorted(people)
    signatures = {(person, n): each for person, ref in enumerate(refs) for n, each in enumerate(people[ref])}
    values = [{row: value_of(each, layout, slot, master) for row, each in signatures.items()} for slot in range(256)]
    holders = holders_of(signatures, signatures, values, layout, len(refs))
    rows = sorted(signatures, key=lambda row: holders[row[0]])

    def dummy(row, slot, closed=False):
        if closed:
            return keyed(ref_key, "closed")(refs[row[0]][:8] + (slot // 4).to_bytes(8, "little"))[4 * (slot % 4) :]
        return keyed(ref_key, "dummy")(refs[row[0]][:8] + values[slot][row][0])[:8]

    vectors, strangers = dict.fromkeys(refs, b""), defaultdict(list)
    for slot in range(256):
        usable, shared, pairs, closed = set(), 0, set(), False
        for run in runs(rows, values[slot]):
            owners, holding = (sorted({of(row) for row in run}) for of in (lambda r: r[0], lambda r: holders[r[0]]))
            if len(holding) == 1:
                roll = little(dummy(run[0], slot)[4:])
                keeper = owners[1 + roll // 2 % (len(owners) - 1) if roll % 2 and len(owners) > 1 else 0]
                usable |= {row for row in run if row[0] == keeper}
            else:
                shared += len(run)
                pairs |= {tuple(holding)} if len(holding) == 2 else set()
        if 100 * (shared - 10) > 40 * sum(is_complete for _, is_complete in values[slot].values()):
            usable, pairs, closed = set(), set(), True
        for pair in pairs:
            strangers[pair].append(slot)
        for person, ref in enumerate(refs):
            turns = [(person, (slot + turn) % len(people[ref])) for turn in range(len(people[ref]))]
            tags = [values[slot][row][0] for row in turns if row in usable]
            vectors[ref] += (tags[0] if tags else dummy(turns[0], slot, closed))[:4]

    scores = sorted((score(layout, slots), group(layout, slots)) for slots in strangers.values())
    for _ in range(sum(signatures[person, 0] != signatures[holder, 0] for person, holder in enumerate(holders)) // 4):
        if scores and 24 * scores[-1][0] >= sum(weight_of(layout, slot) for slot in range(256)):
            scores.pop()
    groups = [Counter(level(each) for each, own in scores if each and own == wanted) for wanted in range(3)]
    counts = [[found[step] for step in range(max(found, default=-1) + 1)] for found in groups]
    return vectors, math.comb(len(set(holders)), 2), counts
