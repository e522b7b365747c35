"""Colour profiles and locked folders, for the tests of the readers."""

import errno
import os
import struct

D50 = (0.9642, 1.0, 0.8249)
# The XYZ of red, green and blue under D50.
PROPHOTO = [(0.7977, 0.2880, 0.0), (0.1352, 0.7119, 0.0), (0.0313, 0.0001, 0.8249)]
DISPLAY_P3 = [(0.5151, 0.2412, -0.0011), (0.2920, 0.6922, 0.0419), (0.1571, 0.0666, 0.7841)]
SRGB = [(0.4361, 0.2225, 0.0139), (0.3851, 0.7169, 0.0971), (0.1431, 0.0606, 0.7141)]


def icc_profile(primaries, gamma):
    """A minimal display profile. Without `primaries` it is for grey."""

    def xyz(values):
        return b"XYZ \0\0\0\0" + struct.pack(">3i", *(round(x * 65536) for x in values))

    curve = b"curv\0\0\0\0" + struct.pack(">IHxx", 1, round(gamma * 256))
    tags = {b"wtpt": xyz(D50)} | ({} if primaries else {b"kTRC": curve})
    for channel, values in zip((b"r", b"g", b"b"), primaries, strict=False):
        tags |= {channel + b"XYZ": xyz(values), channel + b"TRC": curve}
    table, body, start = struct.pack(">I", len(tags)), b"", 132 + 12 * len(tags)
    for name, content in tags.items():
        table += name + struct.pack(">2I", start + len(body), len(content))
        body += content
    space = b"RGB " if primaries else b"GRAY"
    header = struct.pack(">I4xI", start + len(body), 0x02100000) + b"mntr" + space + b"XYZ "
    header += bytes(12) + b"acsp" + bytes(28) + xyz(D50)[8:]
    return header.ljust(128, b"\0") + table + body


def deny_listing(monkeypatch, folder):
    """Make `folder` unlistable. File modes do not, for root."""
    scandir = os.scandir

    def guarded(path="."):
        if not isinstance(path, int) and os.path.abspath(path) == os.path.abspath(folder):
            raise PermissionError(errno.EACCES, "Permission denied", path)
        return scandir(path)

    monkeypatch.setattr(os, "scandir", guarded)
