"""The one exception that stands for a user's mistake, and words for the system's own."""

import errno

_REMEDIES = {
    **dict.fromkeys([errno.EACCES, errno.EPERM], "change its permissions, or use another path"),
    **dict.fromkeys([errno.ENOSPC, errno.EDQUOT, errno.EFBIG], "make room, or write to another disk"),
    errno.EISDIR: "give a file in it",
}


class InputError(ValueError):
    """Something that the user gave cannot be used.

    The message is one line that names the file, the cause and the remedy. The command line prints it
    with no traceback and exits with status 2.
    """


def explained(error: OSError) -> str:
    """The cause and the remedy, to follow a file's name."""
    if not error.strerror:
        return str(error)
    return f"{error.strerror.lower()}; {_REMEDIES.get(error.errno or 0, 'check the path')}"
