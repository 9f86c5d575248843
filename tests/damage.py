"""The ways in which a disk spoils a file."""

import random
import re
import shutil

NAMES_DAMAGE = re.compile(r"damaged|missing")


def flip(path, seed=0):
    """One bit, in a byte that is in use: most of a small database is zeros."""
    content, chance = bytearray(path.read_bytes()), random.Random(f"{path.suffix} {seed}")
    content[chance.choice([place for place, byte in enumerate(content) if byte])] ^= 1 << chance.randrange(8)
    path.write_bytes(content)


def cut(path):
    """At a multiple of 32 bytes, where what is left of a result is whole pairs."""
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 64 * 32])


def empty(path):
    path.write_bytes(b"")


def remove(path):
    path.unlink()


DAMAGES = (flip, cut, empty, remove)


def each_damage(sound, copy, damages=DAMAGES):
    """Makes `copy` afresh from the folder `sound` for each file and each damage, and yields the file that it spoilt."""
    for name in sorted(path.relative_to(sound) for path in sound.rglob("*") if path.is_file() and path.stat().st_size):
        for damage in damages:
            shutil.rmtree(copy, ignore_errors=True)
            shutil.copytree(sound, copy)
            damage(copy / name)
            yield copy / name
