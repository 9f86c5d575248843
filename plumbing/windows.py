"""Private files on Windows, where a mode means nothing and a new file inherits who may read its folder."""

import ctypes
import msvcrt
import os
import sys
from ctypes import POINTER, byref
from ctypes.wintypes import BOOL, DWORD, HANDLE, LPCWSTR, LPVOID, LPWSTR
from functools import cache
from pathlib import Path
from typing import Any

assert sys.platform == "win32"  # elsewhere, a type checker skips the rest

_GENERIC_WRITE = 0x40000000
_FILE_SHARE_READ = 1
_CREATE_NEW = 1
_FILE_ATTRIBUTE_NORMAL = 0x80
_FILE_PERSISTENT_ACLS = 8
_TOKEN_USER = 1
_CURRENT_PROCESS_TOKEN = HANDLE(-4)  # what GetCurrentProcessToken() returns
_SDDL_REVISION = 1
_LONGEST_PATH = 2**15
# Besides the user: the file's owner, whom a file server may know by another name, the system, and the administrators.
_ALSO_ALLOWED = ("S-1-3-4", "SY", "BA")


class _SecurityAttributes(ctypes.Structure):
    _fields_ = (("length", DWORD), ("descriptor", LPVOID), ("is_inherited", BOOL))


def _function(library: str, name: str, result: Any, *arguments: Any) -> Any:
    return ctypes.WINFUNCTYPE(result, *arguments, use_last_error=True)((name, ctypes.WinDLL(library)))


_create_file = _function("kernel32", "CreateFileW", HANDLE, LPCWSTR, DWORD, DWORD, LPVOID, DWORD, DWORD, HANDLE)
_volume_of = _function("kernel32", "GetVolumePathNameW", BOOL, LPCWSTR, LPWSTR, DWORD)
_about_volume = _function(
    "kernel32", "GetVolumeInformationW", BOOL, LPCWSTR, LPWSTR, DWORD, LPVOID, LPVOID, POINTER(DWORD), LPWSTR, DWORD
)
_about_token = _function("advapi32", "GetTokenInformation", BOOL, HANDLE, DWORD, LPVOID, DWORD, POINTER(DWORD))
_sid_as_text = _function("advapi32", "ConvertSidToStringSidW", BOOL, LPVOID, POINTER(LPWSTR))
_descriptor_from_text = _function(
    "advapi32", "ConvertStringSecurityDescriptorToSecurityDescriptorW", BOOL, LPCWSTR, DWORD, POINTER(LPVOID), LPVOID
)


def create_private(name: str | os.PathLike[str], _flags: int) -> int:
    """An opener for `open`. The new file has its access list from its first moment, and inherits nothing."""
    handle = _create_file(
        os.fspath(name), _GENERIC_WRITE, _FILE_SHARE_READ, byref(_private()), _CREATE_NEW, _FILE_ATTRIBUTE_NORMAL, None
    )
    if handle == HANDLE(-1).value:
        raise ctypes.WinError(ctypes.get_last_error())
    return msvcrt.open_osfhandle(handle, os.O_WRONLY | os.O_NOINHERIT)


def keeps_access_lists(path: Path) -> bool:
    """NTFS and ReFS do. FAT, exFAT and some shares take a file's access list, and drop it without a word."""
    root, features = ctypes.create_unicode_buffer(_LONGEST_PATH), DWORD()
    if _volume_of(str(path.absolute()), root, len(root)):
        _about_volume(root, None, 0, None, None, byref(features), None, 0)
    return bool(features.value & _FILE_PERSISTENT_ACLS)


@cache
def _private() -> _SecurityAttributes:
    """Made once, so the little memory that Windows allots for it is never given back."""
    user = (LPVOID * 32)()  # a TOKEN_USER starts with a pointer to its SID, which follows in at most 68 bytes
    sid, descriptor = LPWSTR(), LPVOID()
    _check(_about_token(_CURRENT_PROCESS_TOKEN, _TOKEN_USER, user, ctypes.sizeof(user), byref(DWORD())))
    _check(_sid_as_text(user[0], byref(sid)))
    entries = "".join(f"(A;;FA;;;{trustee})" for trustee in (sid.value, *_ALSO_ALLOWED))
    _check(_descriptor_from_text(f"D:P{entries}", _SDDL_REVISION, byref(descriptor), None))
    return _SecurityAttributes(ctypes.sizeof(_SecurityAttributes), descriptor, False)


def _check(has_succeeded: int) -> None:
    if not has_succeeded:
        raise ctypes.WinError(ctypes.get_last_error())
