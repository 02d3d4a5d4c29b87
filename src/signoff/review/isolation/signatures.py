"""The reviewer's keys, and the Ed25519 signature on each of its statements."""

import hmac
import json
import os
import secrets
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from signoff.domain.errors import SignoffError
from signoff.review.isolation.wire import Binding, Signed, Statement

_PURPOSE = b"signoff reviewer 1\n"
_PREFIX = "ed25519:"


class Refused(SignoffError):
    """What came is not the reviewer's word on this matter."""


@dataclass(frozen=True)
class Keys:
    signing: Ed25519PrivateKey
    token_digest: str = field(repr=False)

    @classmethod
    def new(cls) -> tuple["Keys", str]:
        """With the token, of which the reviewer keeps only a digest."""
        token = secrets.token_urlsafe(32)
        return cls(Ed25519PrivateKey.generate(), sha256(token.encode()).hexdigest()), token

    @classmethod
    def read(cls, path: Path) -> "Keys":
        fix = "`signoff reviewer keys` makes one, and `--key` names it."
        try:
            held = json.loads(path.read_bytes())
            return cls(Ed25519PrivateKey.from_private_bytes(bytes.fromhex(held["signing"])), str(held["token_digest"]))
        except OSError as error:
            raise SignoffError(f"The key file {path} cannot be read: {error.strerror}. {fix}") from None
        except (ValueError, LookupError, TypeError):
            raise SignoffError(f"{path} is not a reviewer's key file. {fix}") from None

    def write(self, path: Path) -> None:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
                json.dump({"signing": self.signing.private_bytes_raw().hex(), "token_digest": self.token_digest}, file)
        except OSError as error:
            raise SignoffError(f"{path} cannot be written: {error.strerror}. Name a new file with `--key`.") from None

    @property
    def public(self) -> str:
        return _PREFIX + self.signing.public_key().public_bytes_raw().hex()

    def admits(self, token: str) -> bool:
        return hmac.compare_digest(sha256(token.encode()).hexdigest(), self.token_digest)

    def sign(self, statement: Statement) -> Signed:
        # In ASCII, because a stream is split into lines, and Unicode has line ends of its own.
        text = json.dumps(statement.model_dump(mode="json"))
        return Signed(statement=text, signature=self.signing.sign(_PURPOSE + text.encode()).hex())


def verify(public_key: str, line: str, about: Binding, number: int = 0) -> Statement:
    """Raises Refused unless the key's owner said this, about this, at this place."""
    try:
        signed = Signed.model_validate_json(line)
        key = Ed25519PublicKey.from_public_bytes(bytes.fromhex(public_key.removeprefix(_PREFIX)))
        key.verify(bytes.fromhex(signed.signature), _PURPOSE + signed.statement.encode())
        statement = Statement.model_validate_json(signed.statement)
    except (InvalidSignature, ValueError):
        raise Refused("it is forged or altered, or `isolation.public_key` is not this reviewer's") from None
    if (statement.about, statement.number) != (about, number):
        raise Refused("it was signed for something else, so it is a replay or the dossier was altered")
    return statement
