"""Subject and shot IDs that are stable for one recipient and differ between recipients."""

import base64
import hmac
import unicodedata
import uuid


class Pseudonymiser:
    """Derives each ID as an HMAC, so that no table of pseudonyms has to be kept in step.

    Args:
        secret: The study's random UUID. Backups keep it, and no export contains it.
        recipient: The recipient's name. Case and spacing are not significant.
    """

    def __init__(self, secret: str, recipient: str) -> None:
        name = " ".join(unicodedata.normalize("NFKC", recipient).casefold().split())
        self._key = hmac.digest(secret.encode(), name.encode(errors="replace"), "sha256")

    @property
    def namespace(self) -> str:
        """An opaque identifier of the recipient."""
        return self._compute_digest("namespace").hex()[:16]

    def derive_subject_id(self, subject_id: str) -> str:
        """Return the pseudonym of a subject, such as P-K3T7QW2MZA, which has 50 random bits."""
        return "P-" + base64.b32encode(self._compute_digest(f"subject:{subject_id}")).decode()[:10]

    def derive_shot_id(self, shot_uuid: str) -> str:
        """Return the UUID under which the recipient knows a shot."""
        return str(uuid.UUID(bytes=self._compute_digest(f"shot:{shot_uuid}")[:16], version=4))

    def _compute_digest(self, message: str) -> bytes:
        return hmac.digest(self._key, message.encode(), "sha256")
