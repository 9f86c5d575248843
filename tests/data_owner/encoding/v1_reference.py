"""docs/spec/encoding.md, followed a record and a token at a time with the standard library alone."""

import hashlib
import hmac
import math
from decimal import Decimal
from fractions import Fraction

EVIDENCE = {"name": 10, "date": 11, "text": 8, "code": 8, "category": 4, "number": 5}


def key(master, label):
    return hmac.digest(master, f"pivotlink/1/encoding/{label}".encode() + b"\x01", "sha256")


def literal(text):
    return text.encode().rjust(6, b"\0")


def digest(text):
    return hashlib.sha256(text.encode()).digest()[:6]


def grams(value, n):
    padded = f" {value} "
    return [padded[start : start + n] for start in range(len(padded) - n + 1)]


def window(label, cell, width):
    return [f"{label}{cell + step}" for step in range(width)]


def number_texts(value, tolerance):
    number = Fraction(value)
    if tolerance is not None:
        return [value, *window("n", math.floor(8 * number / Fraction(str(tolerance))), 8)]
    sign = "-" if number < 0 else "+"
    exponent = Decimal(value).adjusted()
    leading = math.floor(abs(number) / Fraction(10) ** (exponent - 2))
    return [
        value,
        *window("n", math.floor(number), 4),
        *window("f" + sign, 900 * exponent + leading, 3),
        *window("c" + sign, 90 * exponent + leading // 10, 2),
    ]


def tokens(value, field, profile):
    return set(tokens_with_repeats(value, field, profile))


def tokens_with_repeats(value, field, profile):
    if profile == "paper":
        texts = [f"{place}{digit}" for place, digit in enumerate(value)] if field.kind == "date" else grams(value, 2)
    elif field.kind == "category":
        return [digest(value)]
    elif field.kind == "number":
        return list(map(digest, number_texts(value, field.tolerance)))
    elif field.kind == "date":
        year, month, day = value[:4], value[4:6], value[6:]
        texts = [f"y{year}", f"s{min(month, day)}{max(month, day)}", f"m{month}{day}"]
        texts += [f"{label}{digit}{part}" for label, digit in zip("tu", year[2:], strict=True) for part in (month, day)]
    elif field.kind == "name":
        texts = grams(value, 2) + [gram[0] + gram[2] for gram in grams(value, 3)]
    elif field.kind == "code":
        texts = grams(value, 2) + grams(value, 3)
    else:
        texts = grams(value, 2) + [gram + end for gram in grams(value, 3) if gram[1].isdigit() for end in ("", "#")]
    return list(map(literal, texts))


def positions(token, count, name, schema, master):
    if schema.encoding.profile == "paper":
        f, g = (int.from_bytes(hmac.digest(key(master, f"{h}/{name}"), token, h)) for h in ("sha1", "md5"))
        return [(f + i * g) % 1000 for i in range(20)]
    evidence = {other: EVIDENCE[field.kind] * Fraction(str(field.weight)) for other, field in schema.fields.items()}
    share = math.floor(65536 * 320 * evidence[name] / sum(evidence.values())) // count
    field_key = key(master, "names" if schema.fields[name].kind == "name" else f"field/{name}")
    stream = b"".join(hmac.digest(field_key, bytes([block]) + token, "sha256") for block in range(share // 2**20 + 2))
    rounding, *words = (int.from_bytes(stream[start : start + 2]) for start in range(0, len(stream), 2))
    return [word % 1024 for word in words[: (share + rounding) // 65536]]


def encode(record, schema, master):
    values = {name: (record[name] or "")[:256] for name in schema.fields}
    salt = bytes(6)
    if name := schema.encoding.salt:
        salt = digest(values[name][:4] if schema.fields[name].kind == "date" else values[name])
    bits = [0] * (1000 if schema.encoding.profile == "paper" else 1024)
    for name, field in schema.fields.items():
        found = tokens(values[name], field, schema.encoding.profile) if values[name] else set()
        for token in found:
            salted = bytes(a ^ b for a, b in zip(token, salt, strict=True))
            for position in positions(salted, len(found), name, schema, master):
                bits[position] = 1
    if schema.encoding.fold:
        bits = [a ^ b for a, b in zip(bits[: len(bits) // 2], bits[len(bits) // 2 :], strict=True)]
    bits += [0] * (-len(bits) % 8)
    return int("".join(map(str, bits)), 2).to_bytes(len(bits) // 8)
