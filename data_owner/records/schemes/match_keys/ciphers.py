"""The keyed functions of match keys: AES-256 on single blocks, under keys from HKDF."""

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDFExpand
from numpy.typing import NDArray


class BlockFunction:
    """A pseudorandom function of 16 bytes. ECB applies it to many inputs in one call; nothing is ever decrypted."""

    def __init__(self, secret: bytes, label: str) -> None:
        key = HKDFExpand(SHA256(), 32, f"pivotlink/match-keys/1/{label}".encode()).derive(secret)
        self._cipher = Cipher(algorithms.AES(key), modes.ECB()).encryptor()

    def __call__(self, blocks: NDArray[np.generic]) -> NDArray[np.uint64]:
        """For a contiguous array of whole blocks, each block's output as two little-endian words."""
        output = np.empty(blocks.nbytes + 16, np.uint8)  # `update_into` asks for a spare block
        self._cipher.update_into(blocks.reshape(-1).view(np.uint8).data, output.data)
        return output[:-16].view("<u8").reshape(-1, 2)
