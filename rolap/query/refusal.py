"""The way to say no."""


class Refusal(Exception):
    """Something can't be answered, or stored, exactly. The message is one sentence for the user, with the remedy."""
