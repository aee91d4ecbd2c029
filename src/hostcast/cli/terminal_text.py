"""Text from a user's file that is safe to print."""


def remove_control_characters(text: str) -> str:
    """Remove from ``text`` the characters that a terminal would interpret."""
    return "".join(filter(str.isprintable, text))
