"""Makes a plain JPEG of a bounded size out of what a user sent as a picture. Only its pixels are kept."""

import base64
import hashlib
import io
import re
import threading
import warnings
from typing import TYPE_CHECKING

from signoff.domain.contracts import Picture

if TYPE_CHECKING:
    from PIL.Image import Image

MOST_MEGABYTES = 20
MOST_MEGAPIXELS = {"JPEG": 80, "PNG": 25, "WEBP": 25, "GIF": 25}
"""A JPEG alone can be scaled down while it is unpacked."""
LONGEST_SIDE = 1536
"""`models/pictures.py` reserves for a picture of this size."""
_SIGNS = re.compile(rb"\xff\xd8\xff|\x89PNG|GIF8[79]a|RIFF....WEBP|\0\0\0.ftyp(?:hei|hev|mif|avi)", re.DOTALL)
_unpacking = threading.Semaphore(2)
"""Each may take some hundred megabytes."""


class Oversized(Exception):
    """It has too many bytes or pixels."""


class Undecodable(Exception):
    """It is broken, or in a format that is not read."""


def looks_like_one(content: bytes) -> bool:
    return bool(_SIGNS.match(content))


def read(content: bytes) -> Picture:
    """Goes by the content alone. Of an animation it takes the first frame."""
    from PIL import Image  # only a message with a picture pays for the import

    warnings.filterwarnings("ignore", module=r"PIL\.")  # of flaws in metadata, and of sizes that are refused here
    try:
        with _unpacking:
            plain = _plain(content)
    except (Oversized, Image.DecompressionBombError):
        raise Oversized from None
    except Exception as error:  # Decoders fail in many ways.
        raise Undecodable from error
    plain.save(written := io.BytesIO(), "JPEG", quality=85)
    data = base64.b64encode(jpeg := written.getvalue()).decode()
    return Picture(id=hashlib.sha256(jpeg).hexdigest()[:32], width=plain.width, height=plain.height, data=data)


def _plain(content: bytes) -> "Image":
    from PIL import Image, ImageOps

    image: Image.Image = Image.open(io.BytesIO(content), formats=list(MOST_MEGAPIXELS))
    # Only the header has been read so far. A phone's JPEG with a depth map in it is called MPO.
    if image.width * image.height > MOST_MEGAPIXELS.get(image.format or "", MOST_MEGAPIXELS["JPEG"]) * 10**6:
        raise Oversized
    shrink = max(max(image.size) / LONGEST_SIDE, 1)
    image.draft(None, (max(int(image.width / shrink), 1), max(int(image.height / shrink), 1)))
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode == "I;16":  # which `convert` would clip to white
        image = image.point(lambda value: value / 256)
    image = image.convert("RGBA")
    image.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
    plain = Image.new("RGB", image.size, "white")  # a new image has no metadata
    plain.paste(image, mask=image)
    return plain
