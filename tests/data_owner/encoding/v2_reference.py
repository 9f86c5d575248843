"""The part "Version 2" of docs/spec/encoding.md, followed a token at a time with the standard library alone."""

import hmac
import math
from fractions import Fraction

from tests.data_owner.encoding import v1_reference as v1

BY_KIND = {"name": 20, "date": 22, "text": 18, "code": 20, "category": 11, "number": 10}
BY_ATTRIBUTE = {"MIDDLE_NAME": 12, "POSTCODE": 12, "PHONE": 14, "SEX": 8}
WITH_AN_ADDRESS = BY_ATTRIBUTE | {"SURNAME": 16, "BIRTH_DATE": 27}


def name_tokens(word):
    return {v1.literal(text) for text in v1.grams(word, 2) + [gram[0] + gram[2] for gram in v1.grams(word, 3)]}


def date_parts(value, initials):
    year, month, day = value[:4], value[4:6], value[6:]

    def three(number, labels):
        return {
            v1.literal(labels[0] + year[2] + number),
            v1.literal(labels[1] + year[3] + number),
            v1.literal(labels[2] + number),
        }

    yield 2, {v1.literal(f"y{year}")}
    if month == day == "01":
        yield 4, {v1.literal(f"j{year}")}
        yield 4, {v1.digest(year + initials)}
    elif month != "00":
        yield 3, three(month, "tup")
        if day != "00":
            both = {v1.literal(f"s{min(month, day)}{max(month, day)}"), v1.literal(f"m{month}{day}")}
            yield 5, three(day, "TUP" if day == month else "tup") | both


def parts(value, field, attribute, initials):
    """Each part's tenths of the field's share, and its tokens."""
    if field.kind == "date":
        return list(date_parts(value, initials))
    if field.kind == "name":
        words = value.split() if attribute == "FULL_NAME" else [value.replace(" ", "")]
        return [(10, set().union(*map(name_tokens, words)))]
    return [(10, v1.tokens(value, field, "default"))]


def encode(record, schema, attributes, master):
    values = {name: (record[name] or "")[:256] for name in schema.fields}
    initials = "".join(values[name][:1] for name in sorted(values) if schema.fields[name].kind == "name")
    by_attribute = WITH_AN_ADDRESS if "ADDRESS" in map(attributes.get, schema.fields) else BY_ATTRIBUTE
    evidence = {
        name: by_attribute.get(attributes[name], BY_KIND[field.kind]) * Fraction(str(field.weight))
        for name, field in schema.fields.items()
    }
    salt = bytes(6)
    if name := schema.encoding.salt:
        salt = v1.digest(values[name][:4] if schema.fields[name].kind == "date" else values[name])
    bits = [0] * 1024
    for name, field in schema.fields.items():
        key = v1.key(master, "names" if field.kind == "name" else f"field/{name}")
        for tenths, tokens in parts(values[name], field, attributes[name], initials) if values[name] else []:
            share = math.floor(65536 * 32 * tenths * evidence[name] / sum(evidence.values())) // len(tokens)
            for token in tokens:
                salted = bytes(a ^ b for a, b in zip(token, salt, strict=True))
                stream = b"".join(hmac.digest(key, bytes([n]) + salted, "sha256") for n in range(share // 2**20 + 2))
                rounding, *words = (int.from_bytes(stream[at : at + 2]) for at in range(0, len(stream), 2))
                for word in words[: (share + rounding) // 65536]:
                    bits[word % 1024] = 1
    if schema.encoding.fold:
        bits = [a ^ b for a, b in zip(bits[:512], bits[512:], strict=True)]
    return int("".join(map(str, bits)), 2).to_bytes(len(bits) // 8)
