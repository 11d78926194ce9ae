"""The signing keys: a root key in a file that can be taken offline, and an online key for each other role."""

from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from cryptography.hazmat.primitives.serialization import load_pem_private_key
from securesystemslib.signer import CryptoSigner  # type: ignore[attr-defined]

from pipeline.core.errors import UserError
from pipeline.core.files import write_atomically
from pipeline.core.workspace import Workspace


def root_key_path(workspace: Workspace) -> Path:
    """Where the root key lies until it is moved away."""
    return workspace.state / "root-key.pem"


def create_root_key(path: Path) -> CryptoSigner:
    """Make a root key. One that is there already is kept, so that an interrupted or lost step can be repeated."""
    try:
        if not path.exists():
            write_atomically(path, CryptoSigner.generate_ed25519().private_bytes, private=True)
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror}.") from None
    return read_root_key(path)


def read_root_key(path: Path) -> CryptoSigner:
    """The root key in a PEM file."""
    try:
        return CryptoSigner(load_pem_private_key(path.read_bytes(), None))
    except (OSError, ValueError, TypeError):
        raise UserError(
            f"{path} holds no root key. Give the present one with --root-key; a new one needs a new file."
        ) from None


def create_online_key(workspace: Workspace, root_key: CryptoSigner, role: str, root_version: int) -> CryptoSigner:
    """Derive a role's key and keep it in the secrets.

    Derived rather than drawn, so that a hub restored from before a rotation can repeat it and get the very keys that
    its devices already trust.
    """
    seed = HKDF(SHA256(), 32, None, f"helmetloop {role} {root_version}".encode()).derive(root_key.private_bytes)
    signer = CryptoSigner(Ed25519PrivateKey.from_private_bytes(seed))
    workspace.secrets.update({f"tuf:{signer.public_key.keyid}": signer.private_bytes.decode()})
    return signer


def online_key(workspace: Workspace, keyid: str) -> CryptoSigner:
    """The private half of a key that the root names."""
    if pem := workspace.secrets.get(f"tuf:{keyid}"):
        return CryptoSigner(load_pem_private_key(pem.encode(), None))
    raise UserError("An online signing key is missing. Make new ones with `helmetloop release rotate-keys`.")
