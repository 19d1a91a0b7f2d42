"""Stand-ins for discontinued tools, so that their users' scripts run with only their imports changed."""

import sys


def _note(text: str) -> None:
    """Tells the user something in one line, such as that an option no longer means anything."""
    print(f"thaw: note: {text}", file=sys.stderr)
