"""Owner-only access to a directory on Windows, where `chmod` sets only the read-only flag."""

import ctypes
import re
import sys
from functools import cache
from pathlib import Path

assert sys.platform == "win32"

from ctypes import wintypes  # noqa: E402

_FILE_OBJECT = 1
_DACL = 0x00000004
_PROTECTED_DACL = 0x80000000
_SDDL_REVISION = 1
_TOKEN_USER = 1
_CURRENT_PROCESS_TOKEN = wintypes.HANDLE(-4)
_SYSTEM_TRUSTEES = ("SY", "BA", "OW")
"""The system, the administrators (who can take any file, as root can) and the owner."""

_advapi32 = ctypes.WinDLL("advapi32", use_last_error=True)
_kernel32 = ctypes.WinDLL("kernel32")


def restrict_directory(directory: Path) -> bool:
    """Replace the access list of `directory` and its contents, unless it is already private.

    Returns:
        Whether it is private now. It is not on FAT, or without the right to change its list.
    """
    try:
        if not _is_private(directory):
            _write_access_list(directory)
        return _is_private(directory)
    except OSError:
        return False


def _is_private(directory: Path) -> bool:
    descriptor = wintypes.LPVOID()
    status = _advapi32.GetNamedSecurityInfoW(
        str(directory), _FILE_OBJECT, _DACL, None, None, None, None, ctypes.byref(descriptor)
    )
    if status:
        raise ctypes.WinError(status)
    trustees = _list_allowed_trustees(descriptor)
    # No entry at all means no access control. The conversion abbreviates some users' SIDs.
    return bool(trustees) and trustees <= _list_allowed_trustees(_create_private_descriptor())


def _write_access_list(directory: Path) -> None:
    descriptor, access_list, flag = _create_private_descriptor(), wintypes.LPVOID(), wintypes.BOOL()
    try:
        _advapi32.GetSecurityDescriptorDacl(
            descriptor, ctypes.byref(flag), ctypes.byref(access_list), ctypes.byref(flag)
        )
        fields = wintypes.DWORD(_DACL | _PROTECTED_DACL)
        status = _advapi32.SetNamedSecurityInfoW(
            str(directory), _FILE_OBJECT, fields, None, None, access_list, None
        )
    finally:
        _kernel32.LocalFree(descriptor)
    if status:
        raise ctypes.WinError(status)


def _create_private_descriptor() -> wintypes.LPVOID:
    """Return a descriptor with inheritable full access for this user and `_SYSTEM_TRUSTEES`."""
    entries = "".join(f"(A;OICI;FA;;;{name})" for name in (_get_user_sid(), *_SYSTEM_TRUSTEES))
    descriptor = wintypes.LPVOID()
    _require_success(
        _advapi32.ConvertStringSecurityDescriptorToSecurityDescriptorW(
            f"D:P{entries}", _SDDL_REVISION, ctypes.byref(descriptor), None
        )
    )
    return descriptor


def _list_allowed_trustees(descriptor: wintypes.LPVOID) -> set[str]:
    """Return the trustees that `descriptor` grants any access, and free it."""
    text = wintypes.LPWSTR()
    try:
        _require_success(
            _advapi32.ConvertSecurityDescriptorToStringSecurityDescriptorW(
                descriptor, _SDDL_REVISION, _DACL, ctypes.byref(text), None
            )
        )
        return set(re.findall(r"\([OX]?A;(?:[^;]*;){4}([^;)]+)", text.value or ""))
    finally:
        _kernel32.LocalFree(text)
        _kernel32.LocalFree(descriptor)


@cache
def _get_user_sid() -> str:
    token_user, size, text = (wintypes.LPVOID * 32)(), wintypes.DWORD(), wintypes.LPWSTR()
    _require_success(
        _advapi32.GetTokenInformation(
            _CURRENT_PROCESS_TOKEN,
            _TOKEN_USER,
            token_user,
            ctypes.sizeof(token_user),
            ctypes.byref(size),
        )
    )
    sid = wintypes.LPVOID(token_user[0])
    _require_success(_advapi32.ConvertSidToStringSidW(sid, ctypes.byref(text)))
    try:
        return str(text.value)
    finally:
        _kernel32.LocalFree(text)


def _require_success(result: int) -> None:
    if not result:
        raise ctypes.WinError(ctypes.get_last_error())
