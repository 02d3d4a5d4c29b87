"""Only for the `shop.py` that earlier releases of `signoff init` wrote, which imports `home` from here."""

from signoff.domain.home import home

__all__ = ["home"]
